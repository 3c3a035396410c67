#include "job/model/gpu_totals.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

namespace gpuinfo::job::model {

// The job's peak is often set by some small segment, long after the tensors that made the pool large have gone. So the
// ledger has the most that a pool's arrays held while the job was within a twentieth of its peak.
void GpuTotals::forget_use_far_from_peak(std::uint64_t next_driver_bytes) {
  for (auto each = pools_.begin(); each != pools_.end() && !each->has_ended; ++each) {
    auto& totals = each->totals;
    if (totals.used_of_reserved_bytes() != each->noted_use_bytes)
      each->driver_bytes_at_noted_use = driver_.live_bytes();
    if (each->driver_bytes_at_noted_use < next_driver_bytes - (next_driver_bytes / 20)) {
      totals.restart_use_of_reserved();
      each->driver_bytes_at_noted_use = next_driver_bytes;
    }
    each->noted_use_bytes = totals.used_of_reserved_bytes();
  }
}

void GpuTotals::allocate(std::uint64_t id, const DriverBlock& block, Seconds time) {
  const auto earlier_peak = driver_.peak_bytes();
  blocks_[id] = block;
  if (block.is_spilled) {
    peak_spilled_bytes_ = std::max(peak_spilled_bytes_, spilled_bytes_ += block.bytes);
  } else {
    contexts_.add_request(block.process, block.bytes, block.memory);
  }
  forget_use_far_from_peak(driver_.live_bytes() + block.bytes);
  // A library that has told of no array may be running without its pool.
  const bool is_bare = block.pool && !block.is_tensor && !pool_of(block.process, *block.pool).was_used();
  driver_.allocate(
      {.address = id, .bytes = block.bytes, .stack = block.stack, .is_in_trend = block.is_in_trend || is_bare}, time);
  is_at_peak_ = is_at_peak_ || driver_.peak_bytes() > earlier_peak;
  if (!block.pool || block.address == 0) return;
  auto& pool = pool_of(block.process, *block.pool);
  if (block.is_tensor) {
    pool.has_segments = false;
    pool.totals.allocate({block.address, block.bytes, block.stream, block.stack}, time);
  } else {
    pool.totals.add_segment(block.address, block.bytes, Lifetime::Kind::segment, time);
  }
}

void GpuTotals::map(std::uint64_t id, std::uint64_t address, Seconds time) {
  const auto known = blocks_.find(id);
  if (known == blocks_.end() || known->second.address != 0) return;
  auto& block = known->second;
  block.address = address;
  if (block.pool)
    pool_of(block.process, *block.pool).totals.add_segment(address, block.bytes, Lifetime::Kind::mapped_segment, time);
}

void GpuTotals::free_at_driver(std::uint64_t id, const DriverBlock& block, Seconds time) {
  if (block.is_spilled) {
    spilled_bytes_ -= block.bytes;
  } else {
    contexts_.remove_request(block.process, block.bytes, block.memory);
  }
  if (std::exchange(is_at_peak_, false)) shares_at_peak_ = shares_now();
  driver_.free(id, time);
}

std::uint64_t GpuTotals::free(std::uint64_t id, bool python_is_exiting, StackId stack, Seconds time) {
  constexpr std::size_t most_remembered = 16'384;
  const auto freed = blocks_.extract(id);
  if (!freed) return 0;
  const auto& block = freed.mapped();
  free_at_driver(id, block, time);
  if (block.is_buffer())
    latest_freed_.emplace_back(block.process, Buffer{block.address, block.bytes, block.stack, time, stack});
  if (latest_freed_.size() > most_remembered) latest_freed_.pop_front();
  if (block.pool && !python_is_exiting) {
    auto& totals = pool_of(block.process, *block.pool).totals;
    if (block.is_tensor) totals.free(block.address, time);
    if (!block.is_tensor) totals.remove_segment(block.address, time);
  }
  return block.is_buffer() ? block.address : 0;
}

std::vector<Buffer> GpuTotals::buffers_of(ProcessId process, Buffers which) const {
  std::vector<Buffer> live;
  std::vector<Buffer> freed;
  for (const auto& [id, block] : blocks_) {
    if (block.process == process && block.is_buffer()) live.push_back({block.address, block.bytes, block.stack});
  }
  for (const auto& [owner, buffer] : latest_freed_) {
    if (owner == process && which == Buffers::with_freed) freed.push_back(buffer);
  }
  // JAX's arrays have no addresses.
  for (const auto& each : pools_) {
    if (each.process == process && !each.has_ended && each.pool != Pool::jax && each.has_segments)
      each.totals.add_buffers(which, live, freed);
  }
  std::ranges::stable_sort(freed, std::greater{}, &Buffer::free_time);
  live.insert(live.end(), freed.begin(), freed.end());
  return live;
}

std::optional<int> GpuTotals::rank_of(ProcessId process) const {
  const auto pool = std::ranges::find(pools_, process, &PoolTotals::process);
  return pool != pools_.end() ? pool->rank : std::nullopt;
}

void GpuTotals::refuse(const TraceEvent& request, ProcessId process, std::optional<Pool> pool,
                       std::uint64_t step_count) {
  constexpr std::size_t most_kept = 16;
  auto rest = contexts_.rest_of_job(process);
  rest.time = request.time;
  rest.step_count = step_count;
  for (const auto& each : pools_) {
    if (!each.has_ended && each.process == process && each.pool != pool)
      rest.idle_in_other_pools_bytes += saturating_subtract(each.totals.reserved_bytes(), each.totals.live_bytes());
  }
  (pool ? pool_of(process, *pool).totals : driver_).refuse(request);
  auto& all = pool ? pool_of(process, *pool).at_failures : at_failures_;
  if (all.size() == most_kept) all.erase(all.begin() + (most_kept / 2));
  all.push_back(rest);
}

void GpuTotals::add_census(ProcessId process, int occasion, const CensusText& census) {
  for (auto& pool : pools_) {
    if (pool.process == process && !pool.has_ended) pool.censuses[occasion] = census;
  }
}

void GpuTotals::end_process(ProcessId process, Seconds time) {
  contexts_.end_process(process, time);
  std::erase_if(blocks_, [&](const auto& each) {
    const auto& [id, block] = each;
    if (block.process != process) return false;
    auto& held = held_at_exit_[block.stack];
    held = {held.bytes + block.bytes, held.count + 1};
    free_at_driver(id, block, time);
    return true;
  });
  for (auto& pool : pools_) {
    if (pool.process == process && !std::exchange(pool.has_ended, true)) pool.end_time = time;
  }
  pools_.remove_if([](const PoolTotals& pool) { return pool.has_ended && !pool.was_used(); });
  const auto worth = [](const PoolTotals& pool) {
    return std::tuple{!pool.has_ended, pool.totals.has_failed(), pool.totals.peak_bytes()};
  };
  pools_.sort([&](const PoolTotals& one, const PoolTotals& other) { return worth(one) > worth(other); });
  for (; std::cmp_greater(std::ranges::count(pools_, true, &PoolTotals::has_ended), most_ended_pools);
       ++dropped_pool_count_)
    pools_.pop_back();
}

PoolTotals& GpuTotals::pool_of(ProcessId process, Pool pool) {
  for (auto each = pools_.begin(); each != pools_.end() && !each->has_ended; ++each) {
    if (each->process == process && each->pool == pool) return *each;
  }
  return pools_.emplace_front(PoolTotals{process, pool});
}

std::vector<PoolShare> GpuTotals::shares_now() const {
  std::vector<PoolShare> shares;
  for (const auto& each : pools_) {
    if (each.has_ended || !each.was_used()) continue;
    auto share = std::ranges::find(shares, each.pool, &PoolShare::pool);
    if (share == shares.end()) share = shares.insert(share, {each.pool});
    const auto reserved = each.has_segments ? each.totals.reserved_bytes() : each.totals.live_bytes();
    share->reserved_bytes += reserved;
    share->used_bytes += std::min(reserved, each.totals.used_of_reserved_bytes());
  }
  return shares;
}

DeviceRecording GpuTotals::read_driver() const {
  auto device = driver_.read();
  device.held_at_exit = held_at_exit_;
  device.at_failures = {at_failures_.begin(), at_failures_.end()};
  return device;
}

void GpuTotals::keep_at_most(std::size_t at_driver, std::size_t in_each_pool) {
  driver_.keep_at_most(at_driver);
  for (auto& pool : pools_) pool.totals.keep_at_most(in_each_pool);
}

}  // namespace gpuinfo::job::model
