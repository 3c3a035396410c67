#include <array>

#include <fmt/format.h>

#include "core/checks/stream.hpp"
#include "core/remedies.hpp"
#include "core/text.hpp"
#include "diagnostics/stream_test/checks.hpp"
#include "process/signals.hpp"

namespace gpuinfo::stream_test {
namespace {

// A kernel on each stream raises a flag and waits for the other's, so both succeed only if they run at the same time.
bool shake_hands(load::TaskKernels& tasks, const Stream& first, const Stream& second) {
  std::array<std::uint64_t, 4> seen{};
  const Buffer<std::uint64_t> flags{device_pool(), seen.size()};
  default_stream().fill(flags.data(), 0, flags.size_bytes());
  synchronize();
  const auto flag = flags.span();
  tasks.kernels().launch(first, {},
                         kernels::AwaitFlag{flag.data(), &flag[1], 1, tasks.patience_nanoseconds(), &flag[2]});
  tasks.kernels().launch(second, {},
                         kernels::AwaitFlag{&flag[1], flag.data(), 1, tasks.patience_nanoseconds(), &flag[3]});
  synchronize();
  default_stream().copy(seen.data(), flags.data(), flags.size_bytes());
  default_stream().synchronize();
  return seen[2] == 1 && seen[3] == 1;
}

std::string lacks_concurrent_kernels(const load::TaskKernels& tasks) {
  return tasks.device().features.concurrent_kernels ? "" : "This GPU runs one kernel at a time.";
}

// A high-priority kernel is queued after a kernel with many waves of blocks, and should not wait for all of those
// waves.
bool overtakes(load::TaskKernels& tasks, const Stream& ordinary, const Stream& urgent) {
  constexpr unsigned threads = 512;
  constexpr std::uint64_t waves = 32;
  const auto& processors = tasks.device().processors;
  const auto resident = static_cast<std::uint64_t>(processors.count * processors.max_threads) / threads;
  const Event start{EventTiming::on};
  const Event ordinary_end{EventTiming::on};
  const Event urgent_end{EventTiming::on};

  tasks.close_gate(ordinary);
  start.record(ordinary);
  tasks.kernels().launch(ordinary, {waves * resident, threads}, kernels::Spin{250'000});
  ordinary_end.record(ordinary);
  urgent.wait_for(start);
  // The first launch may slip in before the GPU is full, even without priority. The second cannot.
  for (int launch = 0; launch < 2; ++launch) tasks.kernels().launch(urgent, {1, threads}, kernels::Spin{50'000});
  urgent_end.record(urgent);
  tasks.open_gate();
  const auto ordinary_time = ordinary_end.since(start);
  return urgent_end.since(start) < 0.6 * ordinary_time;
}

}  // namespace

Check expect_concurrency(const Expectation& expectation, const load::MemoryBudget& budget,
                         const std::function<bool()>& attempt) {
  const auto& [id, lacking, met, unmet] = expectation;
  if (!lacking.empty()) return {id, CheckStatus::skip, lacking};
  if (load::launches_block())
    return {id, CheckStatus::skip, "CUDA_LAUNCH_BLOCKING is set, so nothing runs side by side."};
  for (int tries = 0; tries < 4; ++tries) {
    process::throw_if_stop_requested();
    if (attempt()) return {id, CheckStatus::pass, met};
  }

  constexpr std::uint64_t default_connections = 8;
  const auto connections = to_integer(trim(environment_variable("CUDA_DEVICE_MAX_CONNECTIONS").value_or("")));
  if (connections.value_or(default_connections) < default_connections) {
    return {id, CheckStatus::skip,
            fmt::format("{} CUDA_DEVICE_MAX_CONNECTIONS is {}, so streams share a hardware queue.", unmet,
                        connections.value_or(0))};
  }
  if (budget.shared) {
    return {id, CheckStatus::warn, unmet + " Other processes share the GPU's time.",
            "Test again when the GPU is idle."};
  }
  return {id, CheckStatus::fail, unmet,
          remedies::or_tell_provider(
              "Detach any profiler or debugger, which serialises work. Otherwise reinstall or update the driver.")};
}

Check check_non_blocking(load::TaskKernels& tasks, const load::MemoryBudget& budget) {
  const auto legacy = Stream::legacy();
  const Stream free_running;
  return expect_concurrency({checks::stream_non_blocking, lacks_concurrent_kernels(tasks),
                             "A non-blocking stream ran beside the legacy default stream.",
                             "A non-blocking stream waited for the legacy default stream."},
                            budget, [&] { return shake_hands(tasks, legacy, free_running); });
}

Check check_concurrent_kernels(load::TaskKernels& tasks, const load::MemoryBudget& budget) {
  const Stream first;
  const Stream second;
  return expect_concurrency(
      {checks::stream_concurrent_kernels, lacks_concurrent_kernels(tasks),
       "Kernels on two streams ran at the same time.", "Kernels on two streams ran one after the other."},
      budget, [&] { return shake_hands(tasks, first, second); });
}

Check check_priorities(load::TaskKernels& tasks, const load::MemoryBudget& budget) {
  const Stream ordinary;
  const Stream urgent{{.priority = StreamPriority::high}};
  return expect_concurrency(
      {checks::stream_priority,
       tasks.device().features.stream_priorities ? lacks_concurrent_kernels(tasks)
                                                 : "This GPU has no stream priorities.",
       "A high-priority kernel overtook a long one.", "A high-priority kernel waited for a long one."},
      budget, [&] { return overtakes(tasks, ordinary, urgent); });
}

}  // namespace gpuinfo::stream_test
