#include "diagnostics/stream_test/stream_test.hpp"

#include <fmt/format.h>

#include "cli/commands.hpp"
#include "cli/invocation.hpp"
#include "cli/views/node.hpp"
#include "cli/views/stream_test.hpp"
#include "load/task_kernels.hpp"

namespace gpuinfo::cli {
namespace {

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
