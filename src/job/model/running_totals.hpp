#pragma once

#include <unordered_map>

#include "job/model/lifetimes.hpp"
#include "job/model/trend_totals.hpp"

namespace gpuinfo::job::model {

enum class Buffers : std::uint8_t { outside_graph_pools, with_freed };

// Folds the events of one allocator on one GPU into its live blocks, its peaks, its failures and each stack's trend.
// All of these stay exact for any number of events, in memory that grows only with the number of live blocks.
class RunningTotals {
 public:
  struct Allocation {
    std::uint64_t address = 0;
    std::uint64_t bytes = 0;
    std::uint64_t stream = 0;
    StackId stack = no_stack;
    std::uint32_t padding_bytes = 0;
    bool is_in_trend = true;
  };

  // Of the freed blocks, the latest `count` are kept, and about as many older ones.
  void keep_at_most(std::size_t count);

  // An address that is still live counts as freed first. A free of an unknown address is ignored.
  void allocate(const Allocation& block, Seconds time);
  void free(std::uint64_t address, Seconds time);
  void refuse(const TraceEvent& request);

  void add_segment(std::uint64_t address, std::uint64_t bytes, Lifetime::Kind kind, Seconds time);
  void remove_segment(std::uint64_t address, Seconds time);
  // The driver has refused a segment. Those that are removed before the next block count as evicted.
  void begin_eviction() { is_evicting_ = true; }
  void mark_private(std::uint64_t address, std::uint64_t bytes);

  [[nodiscard]] std::uint64_t live_bytes() const { return live_bytes_; }
  [[nodiscard]] std::uint64_t reserved_bytes() const { return reserved_bytes_; }
  [[nodiscard]] std::uint64_t peak_bytes() const { return peak_.bytes; }
  [[nodiscard]] std::uint64_t peak_granted_bytes() const { return peak_granted_bytes_; }
  [[nodiscard]] std::uint64_t peak_reserved_bytes() const { return peak_reserved_.bytes; }
  [[nodiscard]] Trends trends() const { return trends_.read(); }
  [[nodiscard]] bool has_failed() const { return !failures_.empty(); }

  // The most of the present segments that blocks have filled at once, since the last restart_use_of_reserved.
  [[nodiscard]] std::uint64_t used_of_reserved_bytes() const { return used_of_reserved_bytes_; }
  void restart_use_of_reserved() { used_of_reserved_bytes_ = live_bytes_; }

  void add_buffers(Buffers which, std::vector<Buffer>& live, std::vector<Buffer>& freed) const;

  // The run so far, as a history that is exact at its start, its end, each stretch's peak and the kept failures.
  [[nodiscard]] DeviceRecording read() const;

 private:
  struct LiveBlock {
    Lifetime lifetime;
    TrendTotals::Holding* holding;
    std::uint32_t padding_bytes;
  };
  struct Peak {
    std::uint64_t bytes = 0;
    Tick tick = 0;
  };
  struct Failure {
    TraceEvent request;
    Tick tick;
    std::uint64_t demand_bytes;
  };

  void retire(Lifetime lifetime, Seconds time);
  void thin_if_overfull();
  [[nodiscard]] std::vector<TickRange> key_ranges(unsigned coarseness) const;
  [[nodiscard]] std::vector<Segment> live_segments() const;

  Tick now_ = 0;
  std::unordered_map<std::uint64_t, LiveBlock> blocks_;
  std::map<std::uint64_t, Lifetime> segments_;
  bool is_evicting_ = false;
  std::uint64_t live_bytes_ = 0;
  std::uint64_t granted_bytes_ = 0;
  std::uint64_t reserved_bytes_ = 0;
  std::uint64_t used_of_reserved_bytes_ = 0;
  std::uint64_t peak_granted_bytes_ = 0;
  Peak peak_;
  Peak peak_reserved_;
  std::vector<Peak> stretch_peaks_{1};  // the last is of the stretch under way
  std::vector<Failure> failures_;
  std::uint64_t omitted_failures_ = 0;
  TrendTotals trends_;
  PastLifetimes past_;
  std::size_t most_kept_ = 100'000;
};

}  // namespace gpuinfo::job::model
