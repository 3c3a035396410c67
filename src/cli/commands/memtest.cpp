#include "diagnostics/memtest/memtest.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "cli/commands.hpp"
#include "cli/progress.hpp"
#include "cli/views/memtest.hpp"
#include "cli/views/node.hpp"
#include "cli/views/readings.hpp"
#include "core/checks/memtest.hpp"
#include "core/text.hpp"
#include "diagnostics/memtest/self_test.hpp"
#include "health/rules.hpp"

namespace gpuinfo::cli {
namespace {

struct MemtestSettings {
  memtest::Options test;
  std::optional<std::uint64_t> seed;
  std::optional<double> stop_celsius;
  bool list = false;
  bool self_test = false;
};

std::vector<std::string> test_names() {
  std::vector<std::string> names;
  for (const auto& kind : memtest::test_kinds()) names.emplace_back(kind.name);
  return names;
}

void self_test(const memtest::Options& options, const Invocation& invocation, Report& report) {
  using memtest::SelfTestResult;
  const auto run =
      load::run_load<SelfTestResult>(invocation.scope, load::find_targets(invocation.scope),
                                     [&](const load::TargetGpu& target, const load::Publish<SelfTestResult>& publish) {
                                       memtest::run_self_test(target, options, publish);
                                     });

  report.success =
      "Every injected fault was found. This tests the memory test itself, and is no verdict on the memory.";
  add_runs(report, run, {}, [&](DeviceReport& device, const load::GpuRun<SelfTestResult>& each) {
    const auto& result = each.result;
    if (!result) return;
    device.body.add("self_test", untitled,
                    Record{}
                        .add("tested_bytes", "Memory used", result->coverage.tested_bytes)
                        .add("injected", "Injected flips", result->injected)
                        .add("seed", "Seed", format_hex(options.run.plan.seed)));
    append(device.checks, result->checks);
  });
}

load::NodeRun<memtest::Result> test_with_progress(const memtest::Options& options, const load::LoadPolicy& policy,
                                                  const Invocation& invocation) {
  ProgressDisplay progress{invocation};
  const auto test = [&](const load::TargetGpu& target, const load::Publish<memtest::Result>& publish) {
    memtest::test_memory(target, options, publish);
  };
  return load::run_load<memtest::Result>(invocation.scope, load::find_targets(invocation.scope), test, policy,
                                         progress_of<memtest::Result>(progress, progress_text));
}

std::string on_chip_memories(std::vector<std::string> tests) {
  for (auto& name : tests) name = name == "l2" ? "L2" : name == "shared-memory" ? "shared memory" : name;
  return join(tests, " or ");
}

void run_memtest(const MemtestSettings& settings, const Invocation& invocation, Report& report) {
  if (settings.list) {
    list_tests(report);
    return;
  }
  auto options = settings.test;
  options.run.plan.seed = settings.seed.value_or(random_seed());
  const auto& tests = options.run.plan.tests;
  const bool only_on_chip = !tests.empty() && std::ranges::all_of(tests, [](const std::string& name) {
    return name == "shared-memory" || name == "registers" || name == "l2";
  });
  if (options.run.injected > 0 && (settings.self_test || only_on_chip)) {
    throw UsageError{"--inject needs a test of global memory to find the flips.",
                     "It cannot be used with --self-test, or with only the shared-memory, registers and l2 tests."};
  }
  if (settings.self_test) {
    if (options.run.passes || options.run.duration || settings.stop_celsius || !options.run.plan.tests.empty())
      throw UsageError{"--self-test has a short, fixed plan of its own.",
                       "It takes no --tests, --passes, --duration or --max-temperature."};
    self_test(options, invocation, report);
    return;
  }

  const auto run = test_with_progress(options, {settings.stop_celsius}, invocation);

  std::uint64_t tested_bytes = 0;
  add_runs(report, run, {Detail::summary}, [&](DeviceReport& device, const load::GpuRun<memtest::Result>& each) {
    const auto& [gpu, result, watch] = each;
    if (!result) {
      device.body.add_data("memtest", untested_fields(options));
      return;
    }
    device.body.add("memtest", untitled, memtest_fields(*result, options, gpu))
        .hidden_if(result->outcome.tests.empty());
    append(device.checks, memtest::judge(*result, gpu.id));
    if (auto earlier = health::check_earlier_faults(checks::memtest_earlier_faults, watch.conditions->before))
      device.checks.push_back(*std::move(earlier));
    tested_bytes += result->coverage.tested_bytes;
  });
  report.success =
      fmt::format("No errors in {} on {}.", only_on_chip ? on_chip_memories(tests) : format_bytes(tested_bytes),
                  format_count(run.gpus.size(), "GPU"));
}

}  // namespace

Command memtest_command() {
  auto settings = std::make_shared<MemtestSettings>();
  auto& run = settings->test.run;
  return {"memtest",
          "Test GPU memory for faults, at full bandwidth",
          "Writes and verifies test patterns on all visible GPUs at once. It covers nearly all free memory of an idle "
          "GPU, and at most 1 GiB of a GPU that other jobs are using. On an H100, the quick level takes 2 seconds and "
          "the standard level a minute. The thorough level runs the standard tests 15 times.",
          {choice("--level", "LEVEL", "How thoroughly to test (default quick)", run.plan.level,
                  {"quick", "standard", "thorough"}),
           gpu_memory(value("--size", "SIZE", "How much memory to test: a size, or a percentage of the free memory",
                            settings->test.size, parse_positive_size_or_share)),
           some_of("--tests", "NAME", "Run only these tests", run.plan.tests, test_names()),
           count("--passes", "Run the tests N times, with new data each time", run.passes, 1, 1'000'000'000),
           value("--duration", "DURATION", "Run for this long, repeating the tests or cutting them short", run.duration,
                 parse_duration),
           flag("--stop-on-error", "End a GPU's test at its first error", run.stop_on_error),
           value("--seed", "SEED", "Repeat an earlier run's data", settings->seed, parse_seed),
           count("--max-temperature", "Stop at N degrees Celsius (default: the GPU's slowdown temperature)",
                 settings->stop_celsius, 1, 150),
           count("--inject", "Flip N bits in GPU memory on purpose. The test must then report them, and fail",
                 run.injected, 0, kernels::max_mismatches),
           flag("--self-test",
                "Test the memory test itself: check that it detects bit flips, address aliasing and floods of errors "
                "on this GPU",
                settings->self_test),
           flag("--list", "List the tests", settings->list)},
          {{"memtest", "A quick test of every visible GPU"},
           {"memtest --level standard -d 0 --json -o gpu0.json", "A closer look, with a report to keep"},
           {"memtest --inject 3", "See what a failure looks like"}},
          with_settings(settings, run_memtest)};
}

}  // namespace gpuinfo::cli
