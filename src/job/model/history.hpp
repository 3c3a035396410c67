#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "job/model/allocation_trace.hpp"
#include "job/model/recording.hpp"

namespace gpuinfo::job::model {

struct Allocation {
  std::uint64_t address = 0;
  std::uint64_t bytes = 0;   // as requested
  std::uint32_t stream = 0;  // numbered from 0
  StackId stack = no_stack;
  Moment born = 0;
  Moment died = never;

  [[nodiscard]] bool alive_at(Moment moment) const { return born <= moment && moment < died; }
};

// The address ranges that the allocator holds.
class Reservations {
 public:
  struct Range {
    std::uint64_t end = 0;
    bool expandable = false;
  };

  void add(std::uint64_t address, std::uint64_t bytes, bool expandable);
  void remove(std::uint64_t address, std::uint64_t bytes);
  void apply(const TraceEvent& event);
  void undo(const TraceEvent& event);

  [[nodiscard]] std::uint64_t bytes() const { return bytes_; }
  [[nodiscard]] const std::map<std::uint64_t, Range>& ranges() const { return ranges_; }

 private:
  std::map<std::uint64_t, Range> ranges_;
  std::uint64_t bytes_ = 0;
};

// The lifetime of every allocation. A trace may start mid-run, or its ring buffer may have wrapped. A block that is
// freed or is in the final segments, but has no allocation event, is taken to be live from moment 0.
struct History {
  std::vector<Allocation> allocations;  // sorted by `born`
  Reservations reserved_at_start;
  Moment end = 0;
  std::uint32_t stream_count = 1;
};

// From this moment on, no event before `moment` has been left out.
Moment whole_since(const DeviceRecording& device, Moment moment);

History history_of(const DeviceRecording& device, Source source);

AllocationTrace trace_of(const History& history);

}  // namespace gpuinfo::job::model
