#include "report/formats/text_pictures.hpp"

#include <algorithm>
#include <cmath>
#include <span>

#include <fmt/format.h>

#include "report/formats/text_layout.hpp"
#include "report/picture.hpp"

namespace gpuinfo::report {
namespace {

constexpr std::size_t timeline_columns = 64;

std::size_t column_of(double position, const std::vector<double>& positions) {
  const auto share = positions.back() > 0 ? position / positions.back() : 0;
  return std::min(static_cast<std::size_t>(share * timeline_columns), timeline_columns - 1);
}

// The maximum in each column. A value holds until the next event, so it also fills the columns in between.
std::vector<double> most_by_column(const std::vector<double>& values, const std::vector<double>& positions) {
  std::vector<double> most(timeline_columns);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const auto last = i + 1 < values.size() ? column_of(positions[i + 1], positions) : timeline_columns - 1;
    for (auto column = column_of(positions[i], positions); column <= last; ++column)
      most[column] = std::max(most[column], values[i]);
  }
  return most;
}

TextPicture as_text(const picture::MemoryTimeline& timeline) {
  constexpr int height = 8;
  const auto used = most_by_column(timeline.used.values, timeline.positions);
  const auto reserved = most_by_column(timeline.reserved, timeline.positions);
  const auto top = std::max({1.0, std::ranges::max(used), std::ranges::max(reserved)});
  TextPicture drawn{
      .legend = fmt::format("# {}, {}! ran out", timeline.used.name, timeline.reserved.empty() ? "" : ". reserved, ")};
  for (int row = height; row > 0; --row) {
    const auto reaches = [&](double bytes) { return bytes / top * height > row - 0.5; };
    auto line = fmt::format("{:>9} |", row == height ? format_in_unit(top, Unit::bytes) : "");
    for (std::size_t column = 0; column < timeline_columns; ++column)
      line += reaches(used[column]) ? '#' : reaches(reserved[column]) ? '.' : ' ';
    drawn.lines.push_back(line.erase(line.find_last_not_of(' ') + 1));
  }
  std::string axis(timeline_columns, '-');
  for (const auto failure : timeline.failures) axis[column_of(failure, timeline.positions)] = '!';
  drawn.lines.push_back(fmt::format("{:>9} +{}", 0, axis));
  return drawn;
}

std::string track_cells(const picture::Tracks::Track& track, std::size_t count) {
  std::vector<double> filled(count);
  const auto cells_per_unit = track.extent > 0 ? static_cast<double>(count) / track.extent : 0;
  for (const auto& span : track.spans) {
    const double start = std::max(span.start, 0.0) * cells_per_unit;
    const double end = span.end * cells_per_unit;
    for (auto cell = static_cast<std::size_t>(start); cell < count && static_cast<double>(cell) < end; ++cell)
      filled[cell] += span.filled_share *
                      (std::min(end, static_cast<double>(cell + 1)) - std::max(start, static_cast<double>(cell)));
  }
  std::string cells;
  for (const double share : filled) cells += share > 0.999 ? '#' : share > 1e-9 ? '+' : '.';
  return cells;
}

TextPicture as_text(const picture::Tracks& picture) {
  const auto shown = std::span{picture.tracks}.first(std::min(picture.tracks.size(), picture.shown_in_terminal));
  std::size_t name_width = 9;
  for (const auto& track : shown) name_width = std::max(name_width, width_of(track.name));
  TextPicture drawn;
  if (!picture.span_meaning.empty()) drawn.legend = fmt::format("# {}, + partly, . free", picture.span_meaning);
  for (const auto& track : shown)
    drawn.lines.push_back(fmt::format("{:>{}} |{}|{}{}", track.name, name_width,
                                      track_cells(track, 65 - std::min<std::size_t>(name_width, 25)),
                                      track.note.empty() ? "" : " ", track.note));
  auto rest = picture.omitted_extent;
  for (const auto& track : std::span{picture.tracks}.subspan(shown.size())) rest += track.extent;
  if (const auto count = picture.omitted_count + picture.tracks.size() - shown.size(); count > 0)
    drawn.lines.push_back(fmt::format("... and {} more, totalling {}", count, format_in_unit(rest, picture.unit)));
  return drawn;
}

TextPicture as_text(const picture::Histogram& histogram) {
  constexpr int height = 4;
  const auto& [x, start, step, counts] = histogram;
  const auto most = std::ranges::max(counts);
  TextPicture drawn;
  for (int level = height; level > 0; --level) {
    std::string line = "|";
    for (const auto count : counts) {
      const auto filled = std::ceil((height * std::log1p(count) / std::log1p(most)) - 1e-9);
      line += filled >= level ? '#' : level == 1 ? '.' : ' ';
    }
    drawn.lines.push_back(line + (level == height ? fmt::format("| {:.3g}", static_cast<double>(most)) : "|"));
  }
  // Bins of bytes are ranges, so the axis ends at the last bin's end. Bins without a unit are single numbers (bits).
  const auto first = fmt::format("{}", start);
  const auto last = start + (step * static_cast<double>(counts.size() - (x.unit == Unit::none ? 1 : 0)));
  drawn.lines.push_back(
      fmt::format(" {}{:>{}}", first, format_in_unit(last, x.unit), saturating_subtract(counts.size(), first.size())));
  return drawn;
}

// A bar for each position, which suits the few of a sweep by size.
TextPicture as_text(const picture::LineChart& chart) {
  TextPicture drawn;
  if (!chart.x.is_logarithmic) return drawn;
  const auto& values = chart.lines.front().values;
  for (std::size_t i = 0; i < values.size(); ++i)
    drawn.lines.push_back(fmt::format("{:>9} {} {:>10}", format_in_unit(chart.positions[i], chart.x.unit),
                                      bar(values[i] / std::ranges::max(values), 48),
                                      format_in_unit(values[i], chart.y.unit)));
  return drawn;
}

TextPicture as_text(const picture::RateMatrix& matrix) {
  const auto text_of = [](const picture::RateMatrix::Cell& cell) {
    return std::isnan(cell.bytes_per_second)
               ? "-"
               : fmt::format("{:.1f}{}", cell.bytes_per_second / 1e9, cell.is_through_host ? "*" : "");
  };
  Table table;
  for (std::size_t from = 0; from < matrix.names.size(); ++from) {
    auto& row = table.rows.emplace_back().show("From", matrix.names[from]);
    for (std::size_t to = 0; to < matrix.names.size(); ++to)
      row.show(matrix.names[to], 0).shown_as(text_of(matrix.rows[from][to]));
    if (!matrix.to_all_at_once.empty()) row.show("To all", 0).shown_as(text_of({matrix.to_all_at_once[from]}));
  }
  return {lay_out(table, std::numeric_limits<std::size_t>::max()), "GB/s, * through the host", true};
}

TextPicture as_text(const picture::Listing& listing) {
  return {listing.lines};
}

TextPicture as_text(const auto& /*only_for_a_page*/) {
  return {};
}

}  // namespace

TextPicture draw_in_text(const Picture& picture) {
  return std::visit([](const auto& shape) { return as_text(shape); }, picture.shape);
}

}  // namespace gpuinfo::report
