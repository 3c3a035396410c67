#pragma once

#include "job/inject/ring.hpp"
#include "node/host/host.hpp"

namespace gpuinfo::job::record {

// Spilled memory is pinned, so the kernel can neither swap it nor, in a cgroup, count it. The job may spill half of
// what the host and its cgroup had available at the start, and nothing more once three quarters of that are gone.
class SpillGuard {
 public:
  SpillGuard(const node::Host& host, inject::Ring& ring, std::optional<std::uint64_t> users_limit_bytes);

  void follow_host();

  [[nodiscard]] std::uint64_t limit_bytes() const { return limit_bytes_; }

 private:
  [[nodiscard]] std::uint64_t available_bytes() const;

  const node::Host& host_;
  inject::Ring& ring_;
  std::uint64_t first_available_bytes_ = available_bytes();
  std::uint64_t limit_bytes_;
  Stopwatch since_looking_;
};

}  // namespace gpuinfo::job::record
