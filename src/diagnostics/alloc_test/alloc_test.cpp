#include "diagnostics/alloc_test/alloc_test.hpp"

#include <fmt/format.h>

#include "core/checks/others.hpp"
#include "diagnostics/alloc_test/capacity.hpp"
#include "diagnostics/alloc_test/churn.hpp"
#include "diagnostics/alloc_test/timing.hpp"

namespace gpuinfo::alloc_test {
namespace {

constexpr std::uint64_t least_budget_bytes = 8 * MiB;

// The memory that the tests may use. Their minimum of a few pages is negligible next to the context, so they get it
// even beside another job.
std::uint64_t working_bytes(const load::MemoryBudget& budget) {
  return std::max(load::polite_bytes(budget),
                  budget.beside_job() ? std::min(least_budget_bytes, budget.free_bytes / 2) : 0);
}

void require_budget(std::uint64_t needed, const load::MemoryBudget& budget) {
  if (working_bytes(budget) >= needed) return;
  throw OutOfMemoryError{
      fmt::format("The allocation test needs {}, but may take only {}.", format_bytes(needed),
                  format_bytes(working_bytes(budget))),
      fmt::format("{} is free, and {}.", format_bytes(budget.free_bytes), load::describe(budget.neighbour)),
      "See what holds the memory with gpuinfo memstat."};
}

Check check_timings(const std::vector<AllocatorTiming>& allocators) {
  const auto& pool = allocators.front();
  if (!pool.per_pair)
    return {checks::alloc_timing, CheckStatus::incomplete,
            fmt::format("The pool was not timed: {}.", pool.per_pair.reason())};
  return {checks::alloc_timing, CheckStatus::pass,
          fmt::format("The pool frees and allocates in {}, and reserves {:.3f} times what is asked for.",
                      format_duration(*pool.per_pair),
                      ratio(pool.peak_reserved_bytes.value_or(0), pool.peak_requested_bytes))};
}

}  // namespace

void test_allocation(const load::TargetGpu& target, const Options& options, const load::Publish<Result>& publish) {
  load::TaskKernels tasks{target.properties};
  Result result{target.memory_budget()};
  const auto at_start = memory_info();
  const auto& budget = result.budget;
  const auto allowed_bytes = working_bytes(budget);
  const auto add = [&](Check check) {
    result.checks.push_back(std::move(check));
    publish(result);
  };

  if (options.size || options.trace) result.capacity = Unknown{"not searched for with --size or --trace"};
  publish(result);
  if (options.size) {
    add(check_fits(tasks, std::max<std::uint64_t>(options.size->bytes_of(budget.free_bytes), 1), budget, options.seed));
    return;
  }
  if (options.trace) {
    require_budget(job::model::peak_requested_bytes(*options.trace, options.trace->steps.size()), budget);
    result.allocators = time_allocators(*options.trace, {options.step_bytes, allowed_bytes}, target.properties);
    add(check_timings(result.allocators));
    return;
  }

  require_budget(std::max(least_budget_bytes, 2 * options.churn.threads * options.step_bytes), budget);
  const auto limit = budget.neighbour == load::Neighbour::none ? budget.free_bytes : load::polite_bytes(budget);
  result.capacity = find_capacity(limit);
  add(check_capacity(*result.capacity, budget, limit));
  add(churn(tasks, options, allowed_bytes, result));
  add(check_recovery(tasks, budget, options.seed));
  add(round_trip(tasks, pinned_pool(), checks::alloc_pinned, "pinned", allowed_bytes, options.seed + 1));
  add(round_trip(tasks, host_pool(), checks::alloc_host, "host", allowed_bytes, options.seed + 2));
  device_pool().collect_garbage();

  const auto most_buffers =
      std::max<std::uint64_t>(allowed_bytes / 4 / std::max<std::uint64_t>(options.step_bytes, 1), 1);
  const auto workload = random_workload(std::min(options.live_buffers, most_buffers), allowed_bytes, options.seed);
  result.live_buffers = workload.slot_count;
  result.allocators =
      time_allocators(workload, {options.step_bytes, allowed_bytes, workload.slot_count}, target.properties);
  add(check_timings(result.allocators));
  add(check_for_leaks(at_start.free_bytes, allowed_bytes));
}

}  // namespace gpuinfo::alloc_test
