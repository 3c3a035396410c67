#include "diagnostics/alloc_test/alloc_test.hpp"

#include <fmt/format.h>

#include "cli/commands.hpp"
#include "cli/invocation.hpp"
#include "cli/views/alloc_test.hpp"
#include "cli/views/node.hpp"
#include "job/formats/readers.hpp"

namespace gpuinfo::cli {
namespace {

struct AllocTestSettings {
  alloc_test::Options test;
  std::optional<std::uint64_t> seed;
  std::optional<std::string> trace_file;
};

std::uint64_t parse_step(std::string_view text) {
  const auto step = parse_size(text);
  if (step > Pool::max_step_bytes)
    throw UsageError{fmt::format("\"{}\" is more than {}.", text, format_bytes(Pool::max_step_bytes))};
  return step;
}

std::string fits_text(const SizeOrShare& size) {
  const auto bytes = size.bytes_of(0);  // 0 if the size is a percentage
  return bytes > 0 ? format_bytes(bytes) + " fits" : "The requested share of the free memory fits";
}

void run_alloc_test(const AllocTestSettings& settings, const Invocation& invocation, Report& report) {
  auto options = settings.test;
  options.seed = settings.seed.value_or(random_seed());
  if (settings.trace_file && options.size) throw UsageError{"--trace and --size cannot be used together."};
  if (settings.trace_file) options.trace = job::formats::read_trace(*settings.trace_file);

  const auto run = load::run_load<alloc_test::Result>(
      invocation.scope, load::find_targets(invocation.scope),
      [&](const load::TargetGpu& target, const load::Publish<alloc_test::Result>& publish) {
        alloc_test::test_allocation(target, options, publish);
      });

  report.success = fmt::format("{} on {}.",
                               options.size    ? fits_text(*options.size)
                               : options.trace ? "The trace was replayed"
                                               : "Allocation works",
                               format_count(run.gpus.size(), "GPU"));
  add_runs(report, run, {}, [&](DeviceReport& device, const load::GpuRun<alloc_test::Result>& each) {
    if (!each.result) {
      device.body.add_data("largest_allocation_bytes", Unknown{"the test did not begin"})
          .add_data("allocators", Table{});
      return;
    }
    device.body = allocation_fields(*each.result, options, invocation.verbose);
    append(device.checks, each.result->checks);
  });
}

}  // namespace

Command alloc_test_command() {
  auto settings = std::make_shared<AllocTestSettings>();
  auto& test = settings->test;
  return {"alloc-test",
          "Test allocation: how much fits, how fast, and whether it leaks",
          "Finds the largest possible allocation. A churn test then allocates, fills, verifies and frees buffers from "
          "several threads and streams. The command also checks for leaks and for recovery after running out of "
          "memory, and times gpuinfo's pool against cuMemAlloc and cuMemAllocAsync. On a GPU that other jobs are "
          "using, it takes at most 1 GiB and at most a twentieth of the free memory, unless --size asks for more.",
          {gpu_memory(value("--size", "SIZE",
                            "Only test whether this much memory fits, by allocating, writing and reading it", test.size,
                            parse_positive_size_or_share)),
           file("--trace", "Only time the allocators, by replaying the allocations in a PyTorch snapshot or an RMM log",
                settings->trace_file),
           count("--threads", "Host threads in the churn test (default 4)", test.churn.threads, 1, 256),
           count("--streams", "Streams in the churn test (default 4)", test.churn.streams, 1, 1024),
           count("--iterations", "Buffers that the churn test allocates (default 4000)", test.churn.iterations, 1,
                 1'000'000'000),
           value("--step-size", "SIZE", "The pool rounds sizes up to a multiple of this (default 1KiB)",
                 test.step_bytes, parse_step),
           count("--buffers", "Live buffers in the timed workload (default 10000)", test.live_buffers, 1, 1'000'000),
           value("--seed", "SEED", "Repeat an earlier run's sizes and data", settings->seed, parse_seed)},
          {{"alloc-test --size 70GiB", "Does a 70 GiB model fit?"},
           {"alloc-test", "Run the whole test"},
           {"alloc-test --trace snapshot.pickle", "Compare allocators on a real job"}},
          with_settings(settings, run_alloc_test)};
}

}  // namespace gpuinfo::cli
