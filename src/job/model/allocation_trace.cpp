#include "job/model/allocation_trace.hpp"

#include <algorithm>
#include <span>
#include <utility>

namespace gpuinfo::job::model {

std::uint64_t peak_requested_bytes(const AllocationTrace& trace, std::size_t steps) {
  std::vector<std::uint64_t> held(trace.slot_count);
  std::uint64_t now = 0;
  std::uint64_t peak = 0;
  for (const auto& step : std::span{trace.steps}.first(steps)) {
    now += step.bytes - std::exchange(held[step.slot], step.bytes);
    peak = std::max(peak, now);
  }
  return peak;
}

}  // namespace gpuinfo::job::model
