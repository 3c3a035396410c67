#include "report/html/picture_json.hpp"

#include <array>
#include <cmath>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "core/text.hpp"
#include "report/formats/text_layout.hpp"
#include "report/picture.hpp"

namespace gpuinfo::report {
namespace {

class PictureEncoder {
 public:
  using Data = nlohmann::json;

  static Data encode(const picture::LineChart& chart) {
    return {{"kind", "lineChart"},           {"x", encode(chart.x)},
            {"y", encode(chart.y)},          {"positions", encode(chart.positions)},
            {"lines", encode(chart.lines)},  {"limit", encode(chart.limit)},
            {"phases", encode(chart.phases)}};
  }
  static Data encode(const picture::MemoryTimeline& timeline) {
    return {{"kind", "memoryTimeline"},
            {"x", encode(timeline.x)},
            {"positions", encode(timeline.positions)},
            {"used", encode(timeline.used)},
            {"reserved", encode(timeline.reserved)},
            {"failures", encode(timeline.failures)},
            {"stackings", encode(timeline.stackings)},
            {"eventCounts", encode(timeline.event_counts)}};
  }
  static Data encode(const picture::FlameGraphs& flames) {
    return {{"kind", "flameGraphs"}, {"graphs", encode(flames.graphs)}};
  }
  static Data encode(const picture::Tracks& tracks) {
    return {{"kind", "tracks"},
            {"unit", encode(tracks.unit)},
            {"spanMeaning", tracks.span_meaning},
            {"tracks", encode(tracks.tracks)},
            {"omittedCount", tracks.omitted_count},
            {"omittedExtent", tracks.omitted_extent}};
  }
  static Data encode(const picture::Histogram& histogram) {
    return {{"kind", "histogram"},
            {"x", encode(histogram.x)},
            {"start", histogram.start},
            {"step", histogram.step},
            {"counts", histogram.counts}};
  }
  static Data encode(const picture::Bars& bars) {
    return {{"kind", "bars"},
            {"axis", encode(bars.axis)},
            {"partNames", encode(bars.part_names)},
            {"bars", encode(bars.bars)}};
  }
  static Data encode(const picture::RateMatrix& matrix) {
    return {{"kind", "rateMatrix"},
            {"names", encode(matrix.names)},
            {"rows", encode(matrix.rows)},
            {"toAllAtOnce", encode(matrix.to_all_at_once)}};
  }
  static Data encode(const picture::SmGrid& grid) {
    return {{"kind", "smGrid"}, {"sms", encode(grid.sms)}, {"unreachedCount", grid.unreached_count}};
  }
  static Data encode(const picture::Spread& spread) {
    return {
        {"kind", "spread"},    {"x", encode(spread.x)},   {"least", spread.least},          {"median", spread.median},
        {"most", spread.most}, {"counts", spread.counts}, {"points", encode(spread.points)}};
  }
  static Data encode(const picture::Listing& /*plain_html*/) { return {}; }

 private:
  static Data encode(Unit unit) {
    return std::array{"none",  "bytes", "seconds", "bytesPerSecond", "celsius",
                      "watts", "hertz", "ratio",   "flops",          "operations"}
        .at(static_cast<std::size_t>(unit));
  }
  static Data encode(const std::string& name) {
    constexpr std::size_t longest_name = 300;
    return shorten(printable(name), longest_name);
  }
  // Whole numbers stay exact. Others keep ten digits, enough to resolve a microsecond in an hour.
  static Data encode(double number) {
    if (!std::isfinite(number)) return {};
    if (number == std::floor(number) && std::abs(number) < 1e18) return static_cast<std::int64_t>(number);
    return std::stod(fmt::format("{:.10g}", number));
  }
  static Data encode(const std::optional<double>& number) { return encode(number.value_or(picture::missing)); }
  static Data encode(const picture::Axis& axis) {
    return {{"title", encode(axis.title)},
            {"unit", encode(axis.unit)},
            {"isLogarithmic", axis.is_logarithmic},
            {"names", encode(axis.names)}};
  }
  static Data encode(const picture::Series& series) {
    return {{"name", encode(series.name)}, {"values", encode(series.values)}};
  }
  static Data encode(const picture::Stacking& stacking) {
    return {{"name", stacking.name}, {"layers", encode(stacking.layers)}};
  }
  static Data encode(const picture::FlameGraph& graph) {
    return {{"name", graph.name}, {"frames", encode(graph.frames)}};
  }
  static Data encode(const picture::Tracks::Track& track) {
    return {{"name", encode(track.name)},
            {"extent", encode(track.extent)},
            {"spans", encode(track.spans)},
            {"note", encode(track.note)}};
  }
  static Data encode(const picture::Bars::Bar& bar) {
    return {{"name", encode(bar.name)},
            {"unit", encode(bar.unit)},
            {"parts", encode(bar.parts)},
            {"limit", encode(bar.limit)},
            {"standsOut", bar.stands_out}};
  }

  // A page may have thousands of each of the following, so they are encoded as arrays, without keys.
  static Data encode(const picture::Span& span) {
    return Data::array({encode(span.name), encode(span.start), encode(span.end), encode(span.filled_share)});
  }
  static Data encode(const picture::FlameGraph::Frame& frame) {
    return Data::array({encode(frame.name), frame.depth, frame.bytes, static_cast<int>(frame.owner)});
  }
  static Data encode(const picture::RateMatrix::Cell& cell) {
    return Data::array({encode(cell.bytes_per_second), cell.is_through_host});
  }
  static Data encode(const picture::SmGrid::Sm& sm) { return Data::array({sm.number, sm.error_count}); }
  static Data encode(const picture::Spread::Point& point) {
    return Data::array({encode(point.name), encode(point.value), point.is_outlier});
  }

  template <class Element>
  static Data encode(const std::vector<Element>& elements) {
    auto array = Data::array();
    for (const auto& element : elements) array.push_back(encode(element));
    return array;
  }
};

}  // namespace

std::string picture_json(const Picture& picture) {
  const auto data = std::visit([](const auto& shape) { return PictureEncoder::encode(shape); }, picture.shape);
  // Without a "<", no name can close the script element or open a comment in it.
  std::string text;
  for (const char c : data.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace))
    text += c == '<' ? "\\u003c" : std::string{c};
  return text;
}

}  // namespace gpuinfo::report
