#include "diagnostics/stream_test/stream_test.hpp"

#include <algorithm>

#include "core/checks/stream.hpp"
#include "diagnostics/stream_test/checks.hpp"
#include "process/signals.hpp"

namespace gpuinfo::stream_test {
namespace {

std::vector<Latency> measure_latencies(load::TaskKernels& tasks) {
  const Stream stream;
  const Event event;
  const auto launch = [&] { tasks.kernels().launch(stream, {}, kernels::Spin{0}); };
  const auto timed = [&](std::string name, const std::function<void()>& call) {
    Latency latency{std::move(name), load::measure_on_host(call, 20)};
    stream.synchronize();
    return latency;
  };
  return {timed("create_stream", [] { const Stream made_and_destroyed; }), timed("launch", launch),
          timed("record_event", [&] { event.record(stream); }),
          timed("synchronize_idle", [&] { stream.synchronize(); }), timed("launch_and_synchronize", [&] {
            launch();
            stream.synchronize();
          })};
}

}  // namespace

void test_streams(const load::TargetGpu& target, Depth depth, const load::Publish<Result>& publish) {
  load::TaskKernels tasks{target.properties};
  auto budget = target.memory_budget();
  Result result{target.properties.processors.copy_engines};
  const auto add = [&](Check check) {
    result.checks.push_back(std::move(check));
    publish(result);
    process::throw_if_stop_requested();
  };

  for (const auto check : {check_order, check_events, check_legacy_stream, check_thread_streams, check_callbacks,
                           check_graph, check_pool_reuse}) {
    add(check(tasks));
  }
  const auto check_concurrency = [&] {
    std::vector checks{check_non_blocking(tasks, budget), check_concurrent_kernels(tasks, budget),
                       check_priorities(tasks, budget)};
    append(checks, check_overlap(tasks, budget, result.overlap));
    return checks;
  };
  auto checks = check_concurrency();
  // A job that started meanwhile would explain a lack of concurrency, so try again as on a shared GPU. No job can
  // explain wrong data.
  const auto worst = std::ranges::max(
      checks, {}, [](const Check& each) { return std::pair{each.status, each.id == checks::stream_copy_data}; });
  if (worst.status == CheckStatus::fail && worst.id != checks::stream_copy_data && !budget.shared &&
      target.job_arrived().is(true)) {
    budget.shared = true;
    checks = check_concurrency();
  }
  for (const auto& check : checks) add(check);
  if (depth == Depth::checks_only) return;
  result.latencies = measure_latencies(tasks);
  publish(result);
}

}  // namespace gpuinfo::stream_test
