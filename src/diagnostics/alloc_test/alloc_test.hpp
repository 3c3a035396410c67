#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/check.hpp"
#include "core/quantities.hpp"
#include "gpuinfo/pool.hpp"
#include "job/model/allocation_trace.hpp"
#include "load/harness.hpp"
#include "load/memory_budget.hpp"

namespace gpuinfo::alloc_test {

struct ChurnOptions {
  std::uint64_t threads = 4;
  std::uint64_t streams = 4;
  std::uint64_t iterations = 4000;
};

struct Options {
  std::optional<SizeOrShare> size{};                   // if set, only test whether this much fits
  std::optional<job::model::AllocationTrace> trace{};  // if set, only time this trace
  ChurnOptions churn{};
  std::uint64_t step_bytes = Pool::default_step_bytes;
  std::uint64_t live_buffers = 10'000;
  std::uint64_t seed = 0;
};

struct Capacity {
  std::uint64_t largest_allocation_bytes = 0;
  std::uint64_t obtainable_bytes = 0;
};

struct AllocatorTiming {
  std::string name;
  Reading<Seconds> per_pair{};
  Reading<Seconds> tail_per_pair{};  // the 99th percentile
  std::uint64_t pairs = 0;
  std::uint64_t peak_requested_bytes = 0;
  Reading<std::uint64_t> peak_reserved_bytes{};
};

struct Result {
  load::MemoryBudget budget;
  Reading<Capacity> capacity{};
  std::uint64_t live_buffers = 0;
  std::vector<AllocatorTiming> allocators{};
  std::optional<PoolStatistics> statistics{};  // like `blocks`, taken before the churn frees its buffers
  std::vector<BlockInfo> blocks{};
  std::vector<Check> checks{};
};

// Runs in a worker.
void test_allocation(const load::TargetGpu& target, const Options& options, const load::Publish<Result>& publish);

}  // namespace gpuinfo::alloc_test
