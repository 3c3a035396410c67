#pragma once

#include <vector>

#include "diagnostics/alloc_test/alloc_test.hpp"

namespace gpuinfo::alloc_test {

// Allocates `live_buffers` buffers, and then repeatedly replaces a random one with 256 + random % (256 << random %
// classes) bytes. There are 15 size classes for up to 12,500 buffers, and fewer for more buffers. In a small budget
// both the sizes and the number of buffers shrink, to leave room for any allocator's overhead.
job::model::AllocationTrace random_workload(std::uint64_t live_buffers, std::uint64_t budget_bytes, std::uint64_t seed);

struct TimingPlan {
  std::uint64_t step_bytes = Pool::default_step_bytes;
  std::uint64_t budget_bytes = 0;

  // The steps that fill the slots of a random workload. After them come a warm-up and the timed phase, each with a time
  // limit. 0 means a recorded trace, which is replayed once in full and timed on a second replay.
  std::size_t filling_steps = 0;
};

// Times the same trace on the pool, cuMemAlloc and cuMemAllocAsync.
std::vector<AllocatorTiming> time_allocators(const job::model::AllocationTrace& trace, const TimingPlan& plan,
                                             const DeviceProperties& device);

}  // namespace gpuinfo::alloc_test
