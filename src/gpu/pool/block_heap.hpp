#pragma once

#include <utility>
#include <vector>

#include "gpu/pool/block.hpp"
#include "gpu/pool/free_lists.hpp"
#include "gpu/pool/huge_page_allocator.hpp"

namespace gpuinfo::pool {

// A pool's metadata. It splits, merges and looks up blocks in constant time, and touches no memory, stream or mutex.
class BlockHeap {
 public:
  BlockHeap();

  Block& operator[](BlockId id) { return blocks_[id]; }
  [[nodiscard]] std::span<const Block> all_blocks() const { return blocks_; }  // spare ones have size 0
  [[nodiscard]] std::size_t used_count() const { return used_count_; }
  [[nodiscard]] std::size_t block_count() const { return blocks_.size() - 1 - spare_count_; }
  [[nodiscard]] Units largest_free() const;

  Lane add_lane();
  [[nodiscard]] bool has_free_blocks(Lane lane) const { return !lanes_[lane].empty(); }

  // A free block that is settled or in this lane.
  [[nodiscard]] BlockId find_free(Units size, Lane lane, int tries) const {
    const BlockId own = lanes_[lane].find(blocks_, size, tries);
    if (lane == settled_lane || lanes_[settled_lane].empty()) return own;
    const BlockId settled = lanes_[settled_lane].find(blocks_, size, tries);
    return own == no_block || (settled != no_block && blocks_[settled].size() < blocks_[own].size()) ? settled : own;
  }

  // Allocates the front of a free block, which keeps its ID.
  void take(BlockId id, Units size) {
    if (spare_ == no_block || 2 * used_count_ >= buckets_.size()) make_room();
    // Prefetched together, these cache misses overlap.
    __builtin_prefetch(&bucket_of(blocks_[id].start), 1);
    __builtin_prefetch(&blocks_[blocks_[id].after], 1);
    unlist(id);
    if (blocks_[id].size() > size) list(split(id, size));
    auto& block = blocks_[id];
    block.free = false;
    block.next = std::exchange(bucket_of(block.start), id);
    ++used_count_;
  }

  [[nodiscard]] BlockId find_used(Units start) const {
    BlockId id = buckets_[bucket_index(start)];
    while (id != no_block && blocks_[id].start != start) id = blocks_[id].next;
    return id;
  }

  void give_back(BlockId id, Lane lane) {
    __builtin_prefetch(&blocks_[blocks_[id].before], 1);
    __builtin_prefetch(&blocks_[blocks_[id].after], 1);
    BlockId* link = &bucket_of(blocks_[id].start);
    while (*link != id) link = &blocks_[*link].next;
    *link = blocks_[id].next;
    --used_count_;
    blocks_[id].lane = lane;
    blocks_[id].fenced = false;
    merge_and_list(id, lane);
  }

  // The free block that ends at this address, if this lane may use it and it is the last in a growing range.
  [[nodiscard]] Units free_before(Units address, Lane lane) const;

  // Adds new memory as a free block. It merges only with neighbours that this lane may use.
  BlockId add(Units start, Units size, bool joins, Lane lane);

  // Forgets part of a free block, and returns the free block that follows that part, if any.
  BlockId cut_out(BlockId id, Units start, Units size);

  // Marks the lane's free blocks as fenced.
  void fence(Lane lane);

  // Moves the lane's free blocks, or only the fenced ones, to the settled lane. They may also merge with
  // adjacent free blocks of `friend_lane`.
  void settle(Lane lane, bool only_fenced, Lane friend_lane);

  // After this, no block refers to the lane. It must have no free ones.
  void vacate(Lane lane);

  [[nodiscard]] std::vector<BlockId> free_blocks(Lane lane) const;

 private:
  [[nodiscard]] std::size_t bucket_index(Units start) const { return (start * 0x9e3779b97f4a7c15) >> bucket_shift_; }
  BlockId& bucket_of(Units start) { return buckets_[bucket_index(start)]; }

  void list(BlockId id) {
    blocks_[id].free = true;
    lanes_[blocks_[id].lane].insert(blocks_, id);
  }
  void unlist(BlockId id) { lanes_[blocks_[id].lane].remove(blocks_, id); }

  [[nodiscard]] bool usable(BlockId id, Lane lane) const {
    return blocks_[id].free && (blocks_[id].lane == lane || blocks_[id].lane == settled_lane);
  }

  BlockId new_block() {
    --spare_count_;
    return std::exchange(spare_, blocks_[spare_].next);
  }
  void drop_block(BlockId id) {
    blocks_[id] = {.next = std::exchange(spare_, id)};
    ++spare_count_;
  }

  // Shortens a block, and returns the rest as a new one. Neither is in a free list.
  BlockId split(BlockId id, Units size) {
    const BlockId rest_id = new_block();
    auto& block = blocks_[id];
    auto& rest = blocks_[rest_id];
    rest = block;
    rest.start += size;
    rest.resize(block.size() - size);
    rest.before = id;
    blocks_[block.after].before = rest_id;
    block.after = rest_id;
    block.resize(size);
    if (highest_ == id) highest_ = rest_id;
    return rest_id;
  }

  // Merges a block with the next in memory. Neither may be in a free list.
  void absorb_next(BlockId id) {
    auto& block = blocks_[id];
    const BlockId next_id = block.after;
    const auto& next = blocks_[next_id];
    block.fenced = (block.fenced || block.lane == settled_lane) && (next.fenced || next.lane == settled_lane);
    block.lane = std::max(block.lane, next.lane);
    block.resize(block.size() + next.size());
    block.after = next.after;
    blocks_[next.after].before = id;
    if (highest_ == next_id) highest_ = id;
    drop_block(next_id);
  }

  BlockId merge_and_list(BlockId id, Lane lane) {
    while (usable(blocks_[id].after, lane)) {
      unlist(blocks_[id].after);
      absorb_next(id);
    }
    while (usable(blocks_[id].before, lane)) {
      id = blocks_[id].before;
      unlist(id);
      absorb_next(id);
    }
    list(id);
    return id;
  }

  // The metadata grows only here, before anything has changed, so that std::bad_alloc leaves the heap intact.
  void make_room();
  void link_to_neighbours(BlockId id);

  HugePageVector<Block> blocks_;
  std::vector<FreeLists> lanes_;
  HugePageVector<BlockId> buckets_;
  static constexpr unsigned first_bucket_bits = 6;
  unsigned bucket_shift_ = 64 - first_bucket_bits;
  std::size_t used_count_ = 0;
  BlockId spare_ = no_block;
  std::size_t spare_count_ = 0;
  BlockId highest_ = no_block;  // where a growing range grows; none if that has to be looked up again
};

}  // namespace gpuinfo::pool
