#include "gpu/pool/block_heap.hpp"

#include <limits>

#include "gpuinfo/error.hpp"

namespace gpuinfo::pool {
namespace {

constexpr std::size_t most_blocks_per_change = 2;

}  // namespace

BlockHeap::BlockHeap() : blocks_(1), lanes_(1), buckets_(1U << first_bucket_bits) {}

void BlockHeap::make_room() {
  while (spare_count_ < most_blocks_per_change) {
    if (blocks_.size() > std::numeric_limits<BlockId>::max()) throw OutOfMemoryError{"A pool has too many blocks."};
    blocks_.emplace_back();
    drop_block(static_cast<BlockId>(blocks_.size() - 1));
  }
  if (2 * used_count_ < buckets_.size()) return;

  const auto old_buckets = std::exchange(buckets_, HugePageVector<BlockId>(2 * buckets_.size()));
  --bucket_shift_;
  for (BlockId id : old_buckets) {
    while (id != no_block) id = std::exchange(blocks_[id].next, std::exchange(bucket_of(blocks_[id].start), id));
  }
}

Units BlockHeap::largest_free() const {
  Units largest = 0;
  for (const auto& lists : lanes_) largest = std::max(largest, lists.largest(blocks_));
  return largest;
}

Lane BlockHeap::add_lane() {
  if (lanes_.size() > std::numeric_limits<Lane>::max())
    throw UsageError{"A pool serves at most 65,535 streams at once."};
  lanes_.emplace_back();
  return static_cast<Lane>(lanes_.size() - 1);
}

Units BlockHeap::free_before(Units address, Lane lane) const {
  return usable(highest_, lane) && blocks_[highest_].end() == address ? blocks_[highest_].size() : 0;
}

void BlockHeap::link_to_neighbours(BlockId id) {
  auto& block = blocks_[id];
  if (highest_ != no_block && blocks_[highest_].end() == block.start) {
    block.before = std::exchange(highest_, id);
  } else {
    // This linear search is needed only after garbage collection, which is linear too.
    highest_ = id;
    for (BlockId other = 1; other < blocks_.size(); ++other) {
      if (blocks_[other].size() == 0) continue;
      if (blocks_[other].end() == block.start) block.before = other;
      if (blocks_[other].start == block.end()) block.after = other;
      if (blocks_[other].start > blocks_[highest_].start) highest_ = other;
    }
  }
  blocks_[block.before].after = id;
  blocks_[block.after].before = id;
}

BlockId BlockHeap::add(Units start, Units size, bool joins, Lane lane) {
  make_room();
  const BlockId id = new_block();
  blocks_[id] = {.start = start};
  blocks_[id].resize(size);
  if (joins) link_to_neighbours(id);
  return merge_and_list(id, lane);
}

BlockId BlockHeap::cut_out(BlockId id, Units start, Units size) {
  make_room();
  unlist(id);
  if (blocks_[id].start < start) {
    const BlockId front = std::exchange(id, split(id, start - blocks_[id].start));
    list(front);
  }
  const BlockId rest = blocks_[id].size() > size ? split(id, size) : no_block;
  if (rest != no_block) list(rest);

  blocks_[blocks_[id].before].after = no_block;
  blocks_[blocks_[id].after].before = no_block;
  if (highest_ == id) highest_ = blocks_[id].before;
  drop_block(id);
  return rest;
}

std::vector<BlockId> BlockHeap::free_blocks(Lane lane) const {
  std::vector<BlockId> ids;
  lanes_[lane].for_each(blocks_, [&](BlockId id) { ids.push_back(id); });
  return ids;
}

void BlockHeap::fence(Lane lane) {
  lanes_[lane].for_each(blocks_, [&](BlockId id) { blocks_[id].fenced = true; });
}

void BlockHeap::settle(Lane lane, bool only_fenced, Lane friend_lane) {
  for (const BlockId id : free_blocks(lane)) {
    auto& block = blocks_[id];
    const bool merged_away = !block.free || block.lane != lane;
    if (merged_away || (only_fenced && !block.fenced)) continue;
    unlist(id);
    block.lane = settled_lane;
    merge_and_list(id, friend_lane == lane ? settled_lane : friend_lane);
  }
}

void BlockHeap::vacate(Lane lane) {
  for (auto& block : blocks_) {
    if (block.lane == lane) block.lane = settled_lane;
  }
}

}  // namespace gpuinfo::pool
