#include "diagnostics/stream_test/stream_test.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "cli/commands.hpp"
#include "cli/invocation.hpp"
#include "cli/views/node.hpp"
#include "load/task_kernels.hpp"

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

Record stream_fields(const stream_test::Result& result) {
  Table spans;
  for (const auto& span : result.overlap.timeline) {
    spans.rows.push_back(
        Record{}.add("name", "", span.name).add("start_seconds", "", span.start).add("end_seconds", "", span.end));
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
      .add("copy_compute_overlap_ratio", "", result.overlap.copy_with_compute)
      .add("both_directions_overlap_ratio", "", result.overlap.both_directions)
      .add("timeline", "", spans);
  if (!spans.rows.empty()) fields.draw("Three streams, started together", stream_tracks(result.overlap.timeline));
  return fields.add("latencies", "Latencies", latencies);
}

void run_stream_test(const Invocation& invocation, Report& report) {
  const auto run = load::run_load<stream_test::Result>(
      invocation.scope, load::find_targets(invocation.scope),
      [](const load::TargetGpu& target, const load::Publish<stream_test::Result>& publish) {
        stream_test::test_streams(target, stream_test::Depth::with_latencies, publish);
      });

  report.success = load::launches_block()
                       ? "CUDA_LAUNCH_BLOCKING is set, so only the data was checked, and it was correct."
                       : fmt::format("Streams work on {}.", format_count(run.gpus.size(), "GPU"));
  add_runs(report, run, {}, [](DeviceReport& device, const load::GpuRun<stream_test::Result>& each) {
    if (!each.result) return;
    device.body.add("streams", untitled, stream_fields(*each.result));
    append(device.checks, each.result->checks);
  });
}

}  // namespace

Command stream_test_command() {
  return {
      "stream-test",
      "Check that streams order, overlap and synchronise correctly",
      "Checks that work runs in the right order, by verifying its results: within and across streams, and with the "
      "legacy default stream, per-thread streams, callbacks, graphs and reused pool buffers. It then checks concurrent "
      "kernels, stream priorities and the overlap of copies, and measures the latency of the stream calls.",
      {},
      {{"stream-test", "Check every visible GPU"},
       {"stream-test -d cuda:0 --json", "Check one GPU, with JSON for a script"}},
      run_stream_test};
}

}  // namespace gpuinfo::cli
