#pragma once

#include <list>

#include "job/model/context_totals.hpp"
#include "job/model/running_totals.hpp"

namespace gpuinfo::job::model {

// One process's pool on one GPU.
struct PoolTotals {
  ProcessId process = 0;
  Pool pool = Pool::pytorch;
  std::optional<int> rank{};
  bool has_segments = true;
  bool has_ended = false;
  Seconds end_time{};
  std::optional<std::uint64_t> own_peak_bytes{};  // by the pool's own counter
  std::optional<std::uint64_t> limit_bytes{};
  RunningTotals totals{};
  std::map<int, CensusText> censuses{};  // the latest of each occasion
  std::deque<RestOfJob> at_failures{};
  // totals.used_of_reserved_bytes() as last seen, and what the job held from the driver when that was reached.
  std::uint64_t noted_use_bytes = 0;
  std::uint64_t driver_bytes_at_noted_use = 0;

  [[nodiscard]] bool was_used() const { return totals.peak_bytes() > 0 || totals.has_failed(); }
};

// All that a job does on one GPU: its processes' blocks at the driver, and the pools that some of those belong to.
class GpuTotals {
 public:
  struct DriverBlock {
    ProcessId process = 0;
    std::uint64_t address = 0;  // 0 until it is mapped
    std::uint64_t bytes = 0;
    std::uint64_t stream = 0;
    StackId stack = no_stack;
    std::optional<Pool> pool{};  // that it is a segment of
    bool is_tensor = false;      // PyTorch has asked for it by itself, with backend:cudaMallocAsync
    bool is_in_trend = true;
    ContextTotals::Memory memory = ContextTotals::Memory::plain;
    bool is_spilled = false;

    [[nodiscard]] bool is_buffer() const { return address != 0 && (!pool || is_tensor); }
  };

  void allocate(std::uint64_t id, const DriverBlock& block, Seconds time);
  void map(std::uint64_t id, std::uint64_t address, Seconds time);
  // What Python frees as it exits stays in its pool, which then shows what the job's own code left behind.
  // Returns its address, or 0.
  std::uint64_t free(std::uint64_t id, bool python_is_exiting, StackId stack, Seconds time);
  // By the driver, if there is no `pool`.
  void refuse(const TraceEvent& request, ProcessId process, std::optional<Pool> pool, std::uint64_t step_count);
  void add_census(ProcessId process, int occasion, const CensusText& census);
  void end_process(ProcessId process, Seconds time);

  // Adds the pool if it is new.
  PoolTotals& pool_of(ProcessId process, Pool pool);

  ContextTotals& contexts() { return contexts_; }
  [[nodiscard]] const ContextTotals& contexts() const { return contexts_; }

  [[nodiscard]] std::uint64_t bytes_on_gpu() const { return driver_.live_bytes() - spilled_bytes_; }
  [[nodiscard]] std::uint64_t peak_spilled_bytes() const { return peak_spilled_bytes_; }
  [[nodiscard]] const std::list<PoolTotals>& pools() const { return pools_; }
  [[nodiscard]] std::uint64_t dropped_pool_count() const { return dropped_pool_count_; }
  [[nodiscard]] std::vector<PoolShare> shares_at_peak() const { return is_at_peak_ ? shares_now() : shares_at_peak_; }
  [[nodiscard]] DeviceRecording read_driver() const;

  // The process's tensors and arrays, and its blocks that are no pool's segments. The live ones come first, and then
  // the freed ones from the latest back.
  [[nodiscard]] std::vector<Buffer> buffers_of(ProcessId process, Buffers which) const;
  [[nodiscard]] std::optional<int> rank_of(ProcessId process) const;

  // See RunningTotals::keep_at_most.
  void keep_at_most(std::size_t at_driver, std::size_t in_each_pool);

  // A sweep may start processes for days. Of the pools that have ended, this many are kept: those that ran out of
  // memory, or else had the highest peaks.
  static constexpr std::size_t most_ended_pools = 32;

 private:
  void forget_use_far_from_peak(std::uint64_t next_driver_bytes);
  void free_at_driver(std::uint64_t id, const DriverBlock& block, Seconds time);
  [[nodiscard]] std::vector<PoolShare> shares_now() const;

  RunningTotals driver_;
  ContextTotals contexts_;
  std::deque<RestOfJob> at_failures_;
  std::uint64_t spilled_bytes_ = 0;
  std::uint64_t peak_spilled_bytes_ = 0;
  std::unordered_map<std::uint64_t, DriverBlock> blocks_;
  std::deque<std::pair<ProcessId, Buffer>> latest_freed_;
  std::map<StackId, BlockTotal> held_at_exit_;
  std::list<PoolTotals> pools_;  // those that have not ended come first
  std::uint64_t dropped_pool_count_ = 0;
  bool is_at_peak_ = false;
  std::vector<PoolShare> shares_at_peak_;
};

}  // namespace gpuinfo::job::model
