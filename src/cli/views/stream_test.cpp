#include "cli/views/stream_test.hpp"

#include <algorithm>

namespace gpuinfo::cli {
namespace {

Picture stream_tracks(const std::vector<stream_test::Span>& spans) {
  const auto end = std::ranges::max(spans, {}, &stream_test::Span::end).end;
  picture::Tracks tracks{Unit::seconds};
  for (const auto& span : spans)
    tracks.tracks.push_back({span.name,
                             end.count(),
                             {{span.name, span.start.count(), span.end.count()}},
                             format_duration(span.end - span.start)});
  return {tracks};
}

}  // namespace

Record stream_fields(const stream_test::Result& result) {
  Table spans;
  for (const auto& span : result.overlap.timeline) {
    spans.rows.push_back(
        Record{}.add_data("name", span.name).add_data("start_seconds", span.start).add_data("end_seconds", span.end));
  }
  Table latencies{.identified_by = {"name"}};
  for (const auto& [name, measurement] : result.latencies) {
    latencies.rows.push_back(Record{}
                                 .add("name", "Call", name)
                                 .add("seconds", "Median", measurement.median)
                                 .add("noise_ratio", "Noise", measurement.noise_ratio));
  }
  Record fields;
  fields.add("copy_engines", "Copy engines", result.copy_engines)
      .add_data("copy_compute_overlap_ratio", result.overlap.copy_with_compute)
      .add_data("both_directions_overlap_ratio", result.overlap.both_directions)
      .add_data("timeline", spans);
  if (!spans.rows.empty()) fields.draw("Three streams, started together", stream_tracks(result.overlap.timeline));
  return fields.add("latencies", "Latencies", latencies);
}

}  // namespace gpuinfo::cli
