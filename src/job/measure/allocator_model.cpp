#include "job/measure/allocator_model.hpp"

#include <algorithm>

namespace gpuinfo::job::measure {
namespace {

// The sizes in PyTorch's CUDACachingAllocator. CuPy shares only the first.
constexpr std::uint64_t granule_bytes = 512;
constexpr std::uint64_t most_small_bytes = MiB;
constexpr std::uint64_t small_page_bytes = 2 * MiB;
constexpr std::uint64_t large_page_bytes = 20 * MiB;
constexpr std::uint64_t least_unshared_bytes = 10 * MiB;

std::uint64_t page_bytes_of(bool is_small) {
  return is_small ? small_page_bytes : large_page_bytes;
}

}  // namespace

std::uint64_t segment_bytes_for(std::uint64_t request) {
  return request < least_unshared_bytes ? page_bytes_of(request <= most_small_bytes) : round_up(request, 2 * MiB);
}

std::optional<AllocatorModel::BlockId> AllocatorModel::allocate(std::uint64_t bytes, std::uint64_t stream,
                                                                std::uint64_t address, std::uint64_t limit_bytes) {
  bytes = round_up(bytes, granule_bytes);
  const bool is_small = kind_ == AllocatorKind::cupy || bytes <= most_small_bytes;
  auto& arena = arenas_.try_emplace({stream, is_small}, Arena{is_small}).first->second;
  auto id = best_fit(arena, bytes);
  if (id == no_block) id = grow(arena, bytes, address, limit_bytes);
  if (id == no_block) {
    empty_cache();
    id = grow(arena, bytes, address, limit_bytes);
  }
  if (id == no_block) return std::nullopt;
  unlist(id);
  const bool keeps_small_rest = !is_small && kind_ == AllocatorKind::pytorch;
  if (blocks_[id].bytes - bytes > (keeps_small_rest ? most_small_bytes : 0)) list(split_off(id, bytes), State::idle);
  return id;
}

void AllocatorModel::free(BlockId id) {
  list(id, State::idle);
}

// A block that could grow counts with the addresses behind it, so that it is used last.
AllocatorModel::BlockId AllocatorModel::best_fit(const Arena& arena, std::uint64_t bytes) const {
  const auto reach = [this](const Key& key) {
    const auto next = blocks_[key.id].next;
    return key.bytes + (is(next, State::unmapped) ? blocks_[next].bytes : 0);
  };
  auto best = arena.idle.lower_bound({bytes, 0, 0});
  if (best == arena.idle.end()) return no_block;
  while (kind_ == AllocatorKind::pytorch_expandable && std::next(best) != arena.idle.end() &&
         reach(*std::next(best)) < reach(*best))
    ++best;
  return best->id;
}

AllocatorModel::BlockId AllocatorModel::grow(Arena& arena, std::uint64_t bytes, std::uint64_t address,
                                             std::uint64_t limit_bytes) {
  if (kind_ == AllocatorKind::pytorch_expandable)
    return map_pages(find_range_to_map(arena, bytes, address), bytes, limit_bytes);
  const auto segment_bytes = kind_ == AllocatorKind::cupy ? bytes : segment_bytes_for(bytes);
  if (reserved_bytes_ + segment_bytes > limit_bytes) return no_block;
  reserved_bytes_ += segment_bytes;
  return list(add({&arena, address, address, segment_bytes}), State::idle);
}

// The first block of the lowest stretch of idle and unmapped blocks that is long enough.
AllocatorModel::BlockId AllocatorModel::find_range_to_map(Arena& arena, std::uint64_t bytes, std::uint64_t address) {
  for (const auto& hole : arena.unmapped) {
    const auto start = is(blocks_[hole.id].previous, State::idle) ? blocks_[hole.id].previous : hole.id;
    std::uint64_t length = 0;
    for (auto id = start; id != no_block && !is(id, State::used) && length < bytes; id = blocks_[id].next)
      length += blocks_[id].bytes;
    if (length >= bytes) return start;
  }
  const auto range_bytes = round_up(std::max(range_bytes_, bytes), page_bytes_of(arena.is_small));
  return list(add({&arena, address, address, range_bytes}), State::unmapped);
}

// Pages that it has mapped before a refusal stay, as idle ones.
AllocatorModel::BlockId AllocatorModel::map_pages(BlockId start, std::uint64_t bytes, std::uint64_t limit_bytes) {
  const auto page_bytes = page_bytes_of(blocks_[start].arena->is_small);
  while (is(start, State::unmapped) || blocks_[start].bytes < bytes) {
    const auto hole = is(start, State::unmapped) ? start : blocks_[start].next;
    const auto missing = bytes - (hole == start ? 0 : blocks_[start].bytes);
    const auto mapped = std::min(round_up(missing, page_bytes), blocks_[hole].bytes);
    if (reserved_bytes_ + mapped > limit_bytes) return no_block;
    reserved_bytes_ += mapped;
    unlist(hole);
    if (mapped < blocks_[hole].bytes) list(split_off(hole, mapped), State::unmapped);
    start = list(hole, State::idle);
  }
  return start;
}

void AllocatorModel::unmap_pages(BlockId id) {
  const auto page_bytes = page_bytes_of(blocks_[id].arena->is_small);
  const auto offset = blocks_[id].address - blocks_[id].segment_address;
  const auto lead_bytes = round_up(offset, page_bytes) - offset;
  const auto bytes = round_down(saturating_subtract(blocks_[id].bytes, lead_bytes), page_bytes);
  if (bytes == 0) return;
  reserved_bytes_ -= bytes;
  unlist(id);
  const auto pages = lead_bytes > 0 ? split_off(id, lead_bytes) : id;
  if (pages != id) list(id, State::idle);
  if (bytes < blocks_[pages].bytes) list(split_off(pages, bytes), State::idle);
  list(pages, State::unmapped);
}

void AllocatorModel::empty_cache() {
  const auto drop_if_whole = [this](BlockId id) {
    if (blocks_[id].previous != no_block || blocks_[id].next != no_block) return;
    if (is(id, State::idle)) reserved_bytes_ -= blocks_[id].bytes;
    unlist(id);
    vacant_.push_back(id);
  };
  for (auto& [name, arena] : arenas_) {
    for (const auto& key : std::vector<Key>{arena.idle.begin(), arena.idle.end()}) {
      if (kind_ == AllocatorKind::pytorch_expandable) {
        unmap_pages(key.id);
      } else {
        drop_if_whole(key.id);
      }
    }
    for (const auto& key : std::vector<Key>{arena.unmapped.begin(), arena.unmapped.end()}) drop_if_whole(key.id);
  }
}

AllocatorModel::BlockId AllocatorModel::add(const Block& block) {
  if (vacant_.empty()) {
    vacant_.push_back(static_cast<BlockId>(blocks_.size()));
    blocks_.emplace_back();
  }
  const auto id = vacant_.back();
  vacant_.pop_back();
  blocks_[id] = block;
  return id;
}

AllocatorModel::BlockId AllocatorModel::split_off(BlockId id, std::uint64_t kept_bytes) {
  const auto whole = blocks_[id];
  const auto rest = add({whole.arena, whole.segment_address, whole.address + kept_bytes, whole.bytes - kept_bytes,
                         State::used, id, whole.next});
  if (whole.next != no_block) blocks_[whole.next].previous = rest;
  blocks_[id].next = rest;
  blocks_[id].bytes = kept_bytes;
  return rest;
}

AllocatorModel::BlockId AllocatorModel::list(BlockId id, State state) {
  const auto absorb_next = [this](BlockId first) {
    const auto second = blocks_[first].next;
    blocks_[first].bytes += blocks_[second].bytes;
    blocks_[first].next = blocks_[second].next;
    if (blocks_[first].next != no_block) blocks_[blocks_[first].next].previous = first;
    vacant_.push_back(second);
  };
  if (is(blocks_[id].next, state)) {
    unlist(blocks_[id].next);
    absorb_next(id);
  }
  if (is(blocks_[id].previous, state)) {
    id = blocks_[id].previous;
    unlist(id);
    absorb_next(id);
  }
  auto& block = blocks_[id];
  block.state = state;
  if (state == State::idle) {
    block.arena->idle.insert({block.bytes, block.address, id});
  } else {
    block.arena->unmapped.insert({0, block.address, id});
  }
  return id;
}

void AllocatorModel::unlist(BlockId id) {
  auto& block = blocks_[id];
  if (block.state == State::idle) {
    block.arena->idle.erase({block.bytes, block.address, id});
  } else {
    block.arena->unmapped.erase({0, block.address, id});
  }
  block.state = State::used;
}

}  // namespace gpuinfo::job::measure
