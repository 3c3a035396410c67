#include "cli/views/compare_pictures.hpp"

#include <algorithm>
#include <map>

#include <fmt/format.h>

#include "core/statistics.hpp"
#include "report/formats/text_layout.hpp"

namespace gpuinfo::cli {
namespace {

constexpr std::size_t most_charts = 200;
constexpr std::size_t most_named_points = 64;
constexpr std::size_t most_named_outliers = 12;
constexpr std::size_t spread_bins = 48;

bool has_outlier(const compare::FleetFigure& figure) {
  return std::ranges::any_of(figure.samples, [](const auto& sample) { return sample.shortfall > 0; });
}

picture::Spread spread_of(const compare::FleetFigure& figure) {
  std::vector<double> values(figure.samples.size());
  std::ranges::transform(figure.samples, values.begin(), &compare::FleetFigure::Sample::value);
  const auto [least, most] = std::ranges::minmax(values);
  picture::Spread spread{{std::string{figure.model}, report::unit_of(*figure.name)}, least, median(values), most};
  auto named = figure.samples;
  if (values.size() > most_named_points) {
    spread.counts.resize(spread_bins);
    for (const auto value : values) {
      const auto share = most > least ? (value - least) / (most - least) : 0.5;
      ++spread.counts[std::min(static_cast<std::size_t>(share * spread_bins), spread_bins - 1)];
    }
    std::erase_if(named, [](const auto& sample) { return sample.shortfall == 0; });
  }
  std::ranges::stable_sort(named, std::greater{}, &compare::FleetFigure::Sample::shortfall);
  if (values.size() > most_named_points) named.resize(std::min(named.size(), most_named_outliers));
  for (const auto& [report, gpu, value, shortfall] : named)
    spread.points.push_back({fmt::format("{} {}", report->host, label_of(*gpu)), value, shortfall > 0});
  return spread;
}

Picture change_bars(const compare::Changes& changes) {
  picture::Bars bars{{"Change from the earlier run", Unit::ratio}};
  for (const auto& change : changes.figures) {
    if (change.after && change.before > 0)
      bars.bars.push_back({change.gpu + ' ' + without_unit(change.metric),
                           Unit::ratio,
                           {(*change.after / change.before) - 1},
                           {},
                           change.regressed});
  }
  std::ranges::stable_sort(bars.bars, std::greater{}, [](const picture::Bars::Bar& bar) {
    return std::pair{bar.stands_out, std::abs(bar.parts.front())};
  });
  bars.bars.resize(std::min<std::size_t>(bars.bars.size(), 30));
  return {bars};
}

}  // namespace

std::string without_unit(const std::string& metric) {
  const auto dot = metric.rfind('.');
  const auto last = metric.substr(dot + 1);
  return last == "bytes_per_second" || last == "flops" || last.starts_with("seconds") ? metric.substr(0, dot) : metric;
}

Record pictures_of(const compare::Runs& runs, const compare::Changes& changes) {
  Record pictures;
  if (changes.figures.empty()) return pictures;
  if (runs.size() == 2) return pictures.draw("The largest changes", change_bars(changes));

  struct Figure {
    std::string metric;
    bool regressed = false;
    std::vector<picture::Series> lines{};
  };
  std::vector<Figure> figures;
  std::map<std::string_view, std::size_t> places;
  for (const auto& change : changes.figures) {
    const auto [place, is_new] = places.try_emplace(change.metric, figures.size());
    auto& figure = is_new ? figures.emplace_back(Figure{change.metric}) : figures[place->second];
    figure.regressed = figure.regressed || change.regressed;
    auto& line = figure.lines.emplace_back(picture::Series{change.gpu, std::vector(runs.size(), picture::missing)});
    std::ranges::transform(change.history, line.values.begin(),
                           [](const auto& value) { return value.value_or(picture::missing); });
  }
  std::ranges::stable_partition(figures, &Figure::regressed);
  figures.resize(std::min(figures.size(), most_charts));
  picture::LineChart blank{{"Run (UTC)"}};
  for (const auto* run : runs) {
    blank.positions.push_back(static_cast<double>(blank.positions.size()));
    blank.x.names.push_back(run->time);
  }
  for (auto& [metric, regressed, lines] : figures) {
    auto chart = blank;
    chart.y = {"Value", report::unit_of(metric)};
    chart.lines = std::move(lines);
    pictures.draw(without_unit(metric) + (regressed ? " (regressed)" : ""), {thinned(std::move(chart), 200)});
  }
  return pictures;
}

Record pictures_of(const compare::Fleet& fleet) {
  std::vector<const compare::FleetFigure*> figures(fleet.figures.size());
  std::ranges::transform(fleet.figures, figures.begin(), [](const auto& figure) { return &figure; });
  std::ranges::stable_partition(figures, [](const auto* figure) { return has_outlier(*figure); });
  Record pictures;
  Table table;
  for (const auto* figure : figures) {
    const auto spread = spread_of(*figure);
    const auto name = without_unit(*figure->name);
    auto& row = table.rows.emplace_back()
                    .show("Figure", name)
                    .show("Model", figure->model)
                    .show("GPUs", figure->samples.size());
    const auto add = [&](const char* label, double value) {
      row.show(label, value).shown_as(report::format_in_unit(value, spread.x.unit));
    };
    add(fleet.gpu_count > 1 ? "Median" : "Value", spread.median);
    if (figure->samples.size() < 2) continue;
    add("Min", spread.least);
    add("Max", spread.most);
    if (pictures.entries().size() < most_charts) pictures.draw(name, {spread});
  }
  return Record{}.show("Every figure", pictures.show(untitled, table));
}

Record sources_of(const std::vector<compare::SavedReport>& reports) {
  constexpr std::size_t unfolded_rows = 16;
  Table verdicts{.shown_rows = unfolded_rows};
  std::map<std::pair<std::string_view, std::string>, Record> gpus;
  for (const auto& report : reports) {
    verdicts.rows.push_back(Record{}
                                .show("Time", report.time)
                                .show("Host", report.host)
                                .show("Command", report.command)
                                .show("Verdict", report.verdict)
                                .shortenable());
    for (const auto& gpu : report.gpus) {
      if (gpu.uuid.empty()) continue;
      gpus[{report.host, label_of(gpu)}] = Record{}
                                               .show("Host", report.host)
                                               .show("GPU", label_of(gpu))
                                               .show("Name", gpu.name)
                                               .show("UUID", gpu.uuid)
                                               .show("VBIOS", gpu.vbios_version)
                                               .show("Driver", report.driver_version);
    }
  }
  Table table{.shown_rows = unfolded_rows};
  for (auto& [place, row] : gpus) table.rows.push_back(std::move(row));
  return Record{}.show("Reports compared", verdicts).show("GPUs in the reports", table);
}

}  // namespace gpuinfo::cli
