#pragma once

#include <deque>
#include <map>
#include <set>

#include <cuda.h>

#include "job/inject/launches/launch_log.hpp"

namespace gpuinfo::job::inject {

// Memory that holds one buffer, at its end. The addresses that follow are reserved and never mapped.
struct GuardedRange {
  CUdevice device = 0;
  CUdeviceptr start = 0;
  std::size_t mapped_bytes = 0;
  bool is_mapped = true;

  CUdeviceptr buffer = 0;
  std::size_t bytes = 0;
  CUcontext owner = nullptr;  // the context whose destruction frees the buffer, if any
  bool has_head_canary = false;
  bool has_tail_canary = false;
  LaunchNumber intact_after = 0;  // the last launch after which the canaries were intact
  bool is_in_graph = false;

  bool is_freed = false;
  LaunchNumber freed_after = 0;
  std::uint64_t free_number = 0;  // these two count the frees up to this one
  std::uint64_t freed_bytes_so_far = 0;

  // What alignment leaves between the buffer's end and the unmapped page.
  [[nodiscard]] std::size_t slack_bytes() const { return start + mapped_bytes - buffer - bytes; }
};

// The memory of --guard. Mapping takes a hundred microseconds, so a freed range stays mapped, and after a while serves
// another buffer of about its size. The caller has to serialise the calls.
class GuardedRanges {
 public:
  // Null if the buffer cannot be guarded. In these functions, the launches up to `finished` have all ended.
  GuardedRange* allocate(std::size_t bytes, CUdevice device, LaunchNumber finished);
  void free(GuardedRange& range, LaunchNumber latest);

  // From now on, any use of this freed range faults.
  void unmap(GuardedRange& range);

  // Returns whether any memory was given back.
  bool give_back_freed(LaunchNumber finished, std::uint64_t kept_bytes = 0);

  // The range that the address is in, or in whose unmapped end. Null if there is none.
  GuardedRange* find(CUdeviceptr address);

  void end_context(CUcontext context);

 private:
  using Size = std::pair<CUdevice, std::size_t>;

  [[nodiscard]] bool can_spare(std::size_t waste, std::size_t bytes, CUdevice device, std::size_t card_bytes) const;
  GuardedRange* take_freed(Size size, LaunchNumber finished);
  GuardedRange* map_new(Size size);
  void unlist(const GuardedRange& range);

  std::map<CUdeviceptr, GuardedRange> ranges_;
  std::map<std::uint64_t, GuardedRange*> freed_;  // those that are still mapped, by free_number
  std::map<Size, std::set<std::uint64_t>> reusable_;
  std::deque<CUdeviceptr> unmapped_;
  std::uint64_t free_count_ = 0;
  std::uint64_t freed_bytes_so_far_ = 0;
  std::uint64_t idle_bytes_ = 0;
  std::uint64_t live_bytes_ = 0;
  std::uint64_t peak_live_bytes_ = 0;
  std::uint64_t wasted_bytes_ = 0;
};

}  // namespace gpuinfo::job::inject
