#include "cli/views/bench.hpp"

#include <algorithm>
#include <array>

#include "cli/views/readings.hpp"

namespace gpuinfo::cli {
namespace {

std::string key_for(const bench::Figure& figure) {
  return std::array{"bytes_per_second", "seconds", "flops"}.at(
      static_cast<std::size_t>(bench::benchmark_named(figure.name).quantity));
}

// An invalid figure is null in JSON, so that a script cannot mistake it for a measurement.
Value value_of(const bench::Figure& figure) {
  if (figure.valid()) return figure.value;
  return Unknown{figure.data.intact() ? "invalid: above the physical limit"
                                      : "invalid: its data was not verified as right"};
}

Record figure_row(const bench::Figure& figure) {
  Record row;
  row.add("name", "Benchmark", figure.name).add(key_for(figure), "Result", value_of(figure));
  row.shown_as(figure.valid() ? bench::format_figure(figure.value, figure.name) : "invalid");
  row.add("peak_ratio", "Of limit", figure.peak_ratio())
      .add("noise_ratio", "Noise", figure.noise_ratio)
      .add("samples", "Samples", figure.samples)
      .shown_at(Detail::verbose);
  if (figure.size_bytes > 0) row.add("size_bytes", "Size", figure.size_bytes);
  row.add("disturbances", "Disturbed by", List{{figure.disturbances.begin(), figure.disturbances.end()}})
      .hidden_if(figure.disturbances.empty())
      .shortenable();
  if (figure.curve.empty() || !figure.data.intact()) return row;
  Table curve;
  for (const auto& point : figure.curve)
    curve.rows.push_back(Record{}.add_data("size_bytes", point.size_bytes).add_data(key_for(figure), point.value));
  return row.add_data("sweep", curve);
}

Picture rate_by_size(const bench::Figure& figure) {
  picture::LineChart chart{{"Size", Unit::bytes, true}, {"Rate", Unit::bytes_per_second}, {}, {{figure.name}}};
  for (const auto& [size, value] : figure.curve) {
    chart.positions.push_back(static_cast<double>(size));
    chart.lines.front().values.push_back(value);
  }
  if (figure.peak) chart.limit = *figure.peak;
  return {chart};
}

picture::Bars against_limits(const std::vector<bench::Figure>& figures) {
  picture::Bars bars{{"Share of the physical limit", Unit::ratio}};
  for (const auto& figure : figures) {
    if (figure.valid() && figure.peak)
      bars.bars.push_back(
          {figure.name, report::unit_of(figure.name + '.' + key_for(figure)), {figure.value}, *figure.peak});
  }
  return bars;
}

}  // namespace

Record benchmark_fields(const bench::Result& result) {
  Table table{.identified_by = {"name"}};
  for (const auto& figure : result.figures) table.rows.push_back(figure_row(figure));
  Record fields;
  fields.add("benchmarks", untitled, table).hidden_if(table.rows.empty());
  if (const auto bars = against_limits(result.figures); !bars.bars.empty())
    fields.draw("Each figure against its limit", {bars}).shown_at(Detail::page);
  for (const auto& figure : result.figures) {
    if (!figure.curve.empty() && figure.data.intact()) fields.draw(figure.name + " by size", rate_by_size(figure));
  }
  if (result.link) {
    fields
        .add("pcie_under_load", "PCIe link under load",
             link_fields(result.link->link).add("numa_cpus", "CPUs used for transfers", result.link->numa_cpus))
        .shown_at(Detail::verbose);
  }
  return fields;
}

void list_benchmarks(Report& report) {
  Table table;
  for (const auto& each : bench::benchmarks()) {
    table.rows.push_back(Record{}
                             .add("name", "Benchmark", each.name)
                             .add("group", "Group", each.group)
                             .add("measures", "Measures", each.measures));
  }
  report.body.add("benchmarks", untitled, table);
}

}  // namespace gpuinfo::cli
