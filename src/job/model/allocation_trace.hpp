#pragma once

#include <cstdint>
#include <vector>

namespace gpuinfo::job::model {

// Allocates into an empty slot, or with zero bytes frees what the slot holds.
struct AllocationStep {
  std::uint64_t bytes = 0;
  std::uint32_t slot = 0;
  std::uint32_t stream = 0;
};

// A sequence of allocations that any allocator can replay.
struct AllocationTrace {
  std::vector<AllocationStep> steps{};
  std::uint32_t slot_count = 0;
  std::uint32_t stream_count = 1;
};

// The peak of the requested bytes during the trace's first `steps` steps.
std::uint64_t peak_requested_bytes(const AllocationTrace& trace, std::size_t steps);

}  // namespace gpuinfo::job::model
