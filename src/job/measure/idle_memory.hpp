#pragma once

#include <vector>

#include "job/model/history.hpp"

namespace gpuinfo::job::measure {

// What PyTorch's allocator has reserved, and no tensor uses.
struct IdleMemory {
  std::uint64_t bytes = 0;
  std::uint64_t in_private_pools_bytes = 0;
  std::uint64_t in_small_pool_bytes = 0;  // that pool serves only requests up to 1 MiB
  std::uint64_t largest_block_bytes = 0;
};

IdleMemory idle_memory_between(std::vector<const model::Allocation*> live, const model::Reservations& reserved,
                               const model::DeviceRecording& device);

// The segments at a moment of the history, with only their live blocks. `reserved` must be of that moment too.
std::vector<model::Segment> segments_at(model::Moment moment, const model::History& history,
                                        const model::Reservations& reserved, const model::DeviceRecording& device);

}  // namespace gpuinfo::job::measure
