#pragma once

#include <vector>

#include "diagnostics/alloc_test/alloc_test.hpp"

namespace gpuinfo::alloc_test {

// Fills so many slots, then frees a random one and allocates 256 + random % (256 << random % classes) bytes into it,
// over and over. There are 15 size classes for up to 10,000 buffers. For more buffers the sizes shrink, and in a
// small budget both do, until any allocator's overhead has room.
AllocationTrace random_workload(std::uint64_t live_buffers, std::uint64_t budget_bytes, std::uint64_t seed);

struct TimingPlan {
  std::uint64_t step_bytes = Pool::default_step_bytes;
  std::uint64_t budget_bytes = 0;

  // A steady workload is timed after this many steps and an equal warm-up, for as long as the time allows. A recorded
  // one, with none, is replayed whole, and timed when it is replayed again.
  std::size_t filling_steps = 0;
};

// The same trace through the pool, cuMemAlloc and cuMemAllocAsync.
std::vector<AllocatorTiming> time_allocators(const AllocationTrace& trace, const TimingPlan& plan,
                                             const DeviceProperties& device);

}  // namespace gpuinfo::alloc_test
