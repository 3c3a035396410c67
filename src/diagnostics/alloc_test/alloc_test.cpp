#include "diagnostics/alloc_test/alloc_test.hpp"

#include <fmt/format.h>

#include "diagnostics/alloc_test/capacity.hpp"
#include "diagnostics/alloc_test/churn.hpp"
#include "diagnostics/alloc_test/timing.hpp"

namespace gpuinfo::alloc_test {
namespace {

constexpr std::uint64_t least_budget_bytes = 8 * MiB;

void require_budget(std::uint64_t needed, const Room& room) {
  if (polite_budget(room) >= needed) return;
  throw OutOfMemoryError{
      fmt::format("The test needs {}, but may take only {}.", format_bytes(needed), format_bytes(polite_budget(room))),
      fmt::format("{} is free, and {}.", format_bytes(room.free_bytes), describe(room.neighbour)),
      "See what holds the memory with gpuinfo memstat."};
}

Check check_timings(const std::vector<AllocatorTiming>& allocators) {
  const auto& pool = allocators.front();
  if (!pool.per_pair)
    return {"alloc.timing", CheckStatus::incomplete,
            fmt::format("The pool was not timed: {}.", pool.per_pair.reason())};
  return {"alloc.timing", CheckStatus::pass,
          fmt::format("The pool frees and allocates in {}, and reserves {:.3f} times what is asked for.",
                      format_duration(*pool.per_pair),
                      ratio(pool.peak_reserved_bytes.value_or(0), pool.peak_requested_bytes))};
}

}  // namespace

void test_allocation(const Site& site, const Options& options, const Publish<Result>& publish) {
  Workbench bench{site.properties};
  const auto at_start = memory_info();
  Result result{room_for(site, at_start)};
  const auto& room = result.room;
  const auto budget = polite_budget(room);
  const auto add = [&](Check check) {
    result.checks.push_back(std::move(check));
    publish(result);
  };

  if (options.size || options.trace) result.capacity = Unknown{"not searched for with --size or --trace"};
  publish(result);
  if (options.size) {
    add(check_fits(bench, std::max<std::uint64_t>(options.size->bytes_of(room.free_bytes), 1), room, options.seed));
    return;
  }
  if (options.trace) {
    require_budget(peak_requested_bytes(*options.trace, options.trace->steps.size()), room);
    result.allocators = time_allocators(*options.trace, {options.step_bytes, budget}, site.properties);
    add(check_timings(result.allocators));
    return;
  }

  require_budget(std::max(least_budget_bytes, 2 * options.churn.threads * options.step_bytes), room);
  const auto limit = room.neighbour == Neighbour::none ? room.free_bytes : budget;
  result.capacity = find_capacity(limit);
  add(check_capacity(*result.capacity, room, limit));
  add(churn(bench, options, budget, result));
  add(check_recovery(bench, room, options.seed));
  add(round_trip(bench, pinned_pool(), "pinned", budget, options.seed + 1));
  add(round_trip(bench, host_pool(), "host", budget, options.seed + 2));
  device_pool().collect_garbage();

  const auto most_buffers = std::max<std::uint64_t>(budget / 4 / std::max<std::uint64_t>(options.step_bytes, 1), 1);
  const auto workload = random_workload(std::min(options.live_buffers, most_buffers), budget, options.seed);
  result.live_buffers = workload.slot_count;
  result.allocators = time_allocators(workload, {options.step_bytes, budget, workload.slot_count}, site.properties);
  add(check_timings(result.allocators));
  add(check_for_leaks(at_start.free_bytes, budget));
}

}  // namespace gpuinfo::alloc_test
