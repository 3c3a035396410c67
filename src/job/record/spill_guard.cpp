#include "job/record/spill_guard.hpp"

#include <algorithm>

namespace gpuinfo::job::record {

SpillGuard::SpillGuard(const node::Host& host, inject::Ring& ring, std::optional<std::uint64_t> users_limit_bytes)
    : host_{host},
      ring_{ring},
      limit_bytes_{std::min(first_available_bytes_ / 2, users_limit_bytes.value_or(inject::no_limit))} {
  ring_.policy.spill_limit_bytes = limit_bytes_;
}

std::uint64_t SpillGuard::available_bytes() const {
  return node::read_host_memory(host_).value_or(node::HostMemory{}).available_bytes;
}

void SpillGuard::follow_host() {
  if (since_looking_.elapsed() < Seconds{0.05}) return;
  since_looking_ = {};
  const auto spilled = ring_.spilled_bytes();
  const auto room = saturating_subtract(available_bytes(), first_available_bytes_ / 4);
  ring_.policy.spill_limit_bytes = std::min(limit_bytes_, spilled + room);
}

}  // namespace gpuinfo::job::record
