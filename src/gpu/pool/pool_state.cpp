#include "gpu/pool/pool_state.hpp"

#include <fmt/format.h>

#include "gpu/stream_state.hpp"

namespace gpuinfo {
namespace {

// Before the pool grows, this many blocks of the request's own size class are tried.
constexpr int thorough_tries = 64;

BlockInfo block_info(std::uintptr_t address, std::size_t bytes, pool::Locks locks, bool adopted) {
  return {address, bytes, (locks & pool::buffer_lock) != 0, (locks & pool::user_lock) != 0, adopted};
}

BlockInfo block_info(const pool::Block& block) {
  return block_info(pool::to_bytes(block.start), pool::to_bytes(block.size()), block.locks, false);
}

}  // namespace

Pool::State::State(std::unique_ptr<MemorySource> source, const Stream* stream)
    : source_{std::move(source)},
      traits_{source_->traits()},
      default_stream_{stream != nullptr ? stream->state() : nullptr} {}

Pool::State::~State() {
  try {
    for (const auto& block : heap_.all_blocks()) {
      if (block.locks != pool::unlocked && block.lane != pool::settled_lane) lanes_.wait_for(block.lane);
    }
    lanes_.wait_and_settle_all();
    for (const auto& [address, foreign] : adopted_) {
      if (foreign.stream) foreign.stream->synchronize();
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a broken context runs no more work
  }
  for (const auto& [address, foreign] : adopted_) foreign.deleter(foreign.pointer);
  for (const auto& [address, bytes] : extents_) source_->release({address, bytes});
}

pool::BlockId Pool::State::find_or_grow(std::size_t bytes, pool::Lane lane) {
  const auto size = rounded(bytes);
  const auto find = [&] { return heap_.find_free(pool::to_units(size), lane, thorough_tries); };
  lanes_.settle_finished(lane);
  if (const auto id = find(); id != pool::no_block) {
    ++counters_.cache_hits;
    return id;
  }

  ++counters_.cache_misses;
  // Chunks cannot grow, so they are made large enough to be shared.
  const auto chunk = traits_.extents_join ? 0 : std::min(counters_.allocated_bytes / 8, 256 * MiB);
  if (const auto id = grow(size, lane, chunk); id != pool::no_block) return id;

  collect_garbage();
  if (const auto id = heap_.find_free(pool::to_units(size), lane, std::numeric_limits<int>::max());
      id != pool::no_block)
    return id;
  if (const auto id = grow(size, lane, 0); id != pool::no_block) return id;
  throw PoolExhaustedError{bytes, statistics(), cap_bytes};
}

pool::BlockId Pool::State::grow(std::size_t size, pool::Lane lane, std::size_t at_least) {
  // A free block at the end of the range needs only to be made longer.
  const auto whole = round_up(std::max(size, at_least), traits_.granularity);
  const auto next = source_->next_address(whole);
  const auto at_hand = pool::to_bytes(heap_.free_before(pool::to_units(next), lane));
  const auto shortfall = round_up(std::max(saturating_subtract(size, at_hand), std::size_t{1}), traits_.granularity);
  const auto bytes = at_hand > 0 && source_->next_address(shortfall) == next ? shortfall : whole;
  if (cap_bytes && counters_.allocated_bytes + bytes > *cap_bytes) return pool::no_block;

  const auto extents = source_->acquire(bytes);
  if (extents.empty()) return pool::no_block;
  for (const auto& extent : extents) extents_.emplace(extent.address, extent.bytes);
  count_allocated(bytes);
  return heap_.add(pool::to_units(extents.front().address), pool::to_units(bytes), traits_.extents_join, lane);
}

void Pool::State::count_allocated(std::size_t bytes) {
  counters_.allocated_bytes += bytes;
  counters_.peak_allocated_bytes = std::max(counters_.peak_allocated_bytes, counters_.allocated_bytes);
}

std::size_t Pool::State::collect_garbage() {
  lanes_.wait_and_settle_all();
  const auto before = counters_.allocated_bytes;
  for (auto id : heap_.free_blocks(pool::settled_lane)) {
    const auto end = pool::to_bytes(heap_[id].end());
    auto inside = extents_.lower_bound(pool::to_bytes(heap_[id].start));
    while (inside != extents_.end() && inside->first + inside->second <= end) {
      const Extent extent{inside->first, inside->second};
      id = heap_.cut_out(id, pool::to_units(extent.address), pool::to_units(extent.bytes));
      inside = extents_.erase(inside);
      counters_.allocated_bytes -= extent.bytes;
      source_->release(extent);
    }
  }
  return before - counters_.allocated_bytes;
}

BlockInfo Pool::State::describe(const void* pointer) const {
  if (const auto id = find_block(pointer); id != pool::no_block) return block_info(heap_.all_blocks()[id]);
  const auto address = reinterpret_cast<std::uintptr_t>(pointer);
  if (const auto found = adopted_.find(address); found != adopted_.end()) {
    return block_info(address, found->second.bytes, found->second.locks, true);
  }
  throw UsageError{fmt::format("{} is not a buffer of this pool.", pointer),
                   overlaps_own_memory({address, 1}) ? "It was freed already, or points into the middle of one."
                                                     : "It comes from elsewhere, or was freed and collected."};
}

void Pool::State::set_locks(const void* pointer, pool::Locks locks) {
  const auto block = describe(pointer);
  if (block.adopted) {
    adopted_.at(block.address).locks = locks;
  } else {
    heap_[find_block(pointer)].locks = locks;
  }
}

bool Pool::State::overlaps_own_memory(Extent extent) const {
  const auto own = extents_.lower_bound(extent.end());
  if (own != extents_.begin() && std::prev(own)->first + std::prev(own)->second > extent.address) return true;
  const auto foreign = adopted_.lower_bound(extent.end());
  return foreign != adopted_.begin() && std::prev(foreign)->first + std::prev(foreign)->second.bytes > extent.address;
}

void Pool::State::adopt(void* pointer, std::size_t bytes, std::function<void(void*)> deleter) {
  const auto address = reinterpret_cast<std::uintptr_t>(pointer);
  if (overlaps_own_memory({address, bytes})) throw UsageError{fmt::format("{} is already this pool's.", pointer)};
  if (cap_bytes && counters_.allocated_bytes + bytes > *cap_bytes) collect_garbage();
  if (cap_bytes && counters_.allocated_bytes + bytes > *cap_bytes)
    throw PoolExhaustedError{bytes, statistics(), cap_bytes};
  adopted_.emplace(address, Adopted{pointer, bytes, pool::user_lock, default_stream_, std::move(deleter)});
  count_allocated(bytes);
  count_in_use(bytes, bytes);
}

void Pool::State::clear_adopted_lock(const void* pointer, pool::Locks lock, const Stream* stream) {
  const auto block = describe(pointer);
  if (!block.adopted || (adopted_.at(block.address).locks & lock) == 0) {
    throw UsageError{fmt::format("{} has no user lock to clear.", pointer), "It belongs to a Buffer, which frees it."};
  }
  auto& foreign = adopted_.at(block.address);
  if (stream != nullptr && foreign.stream && foreign.stream != stream->state()) foreign.stream->synchronize();
  if (stream != nullptr) foreign.stream = stream->state();
  if (foreign.locks != lock) {
    foreign.locks = static_cast<pool::Locks>(foreign.locks & ~lock);
    return;
  }
  if (foreign.stream) foreign.stream->synchronize();
  foreign.deleter(foreign.pointer);
  for (auto* counter : {&counters_.allocated_bytes, &counters_.locked_bytes, &counters_.requested_bytes}) {
    *counter -= foreign.bytes;
  }
  adopted_.erase(block.address);
}

PoolStatistics Pool::State::statistics() const {
  auto statistics = counters_;
  statistics.allocated_buffers = heap_.block_count() + adopted_.size();
  statistics.locked_buffers = heap_.used_count() + adopted_.size();
  statistics.largest_free_block_bytes = pool::to_bytes(heap_.largest_free());
  return statistics;
}

void Pool::State::reset_peaks() {
  counters_.peak_allocated_bytes = counters_.allocated_bytes;
  counters_.peak_locked_bytes = counters_.locked_bytes;
  counters_.peak_requested_bytes = counters_.requested_bytes;
}

std::vector<BlockInfo> Pool::State::blocks() const {
  std::vector<BlockInfo> listing;
  for (const auto& block : heap_.all_blocks()) {
    if (block.size() > 0) listing.push_back(block_info(block));
  }
  for (const auto& [address, foreign] : adopted_)
    listing.push_back(block_info(address, foreign.bytes, foreign.locks, true));
  std::ranges::sort(listing, {}, &BlockInfo::address);
  return listing;
}

}  // namespace gpuinfo
