#include "job/measure/idle_memory.hpp"

#include <algorithm>

namespace gpuinfo::job::measure {
namespace {

// PyTorch's allocator rounds requests up to a multiple of 512 B, and serves those up to 1 MiB from a separate pool of 2
// MiB segments.
constexpr std::uint64_t block_step = 512;
constexpr std::uint64_t largest_small_request = MiB;
constexpr std::uint64_t small_segment = 2 * MiB;

// Events do not say which pool a segment belongs to. Only the snapshot's final segments do.
const model::Segment* final_segment_at(const model::DeviceRecording& device, std::uint64_t address) {
  const auto after = std::ranges::upper_bound(device.segments, address, {}, &model::Segment::address);
  if (after == device.segments.begin()) return nullptr;
  const auto& segment = *std::prev(after);
  return segment.address + segment.bytes > address ? &segment : nullptr;
}

}  // namespace

IdleMemory idle_memory_between(std::vector<const model::Allocation*> live, const model::Reservations& reserved,
                               const model::DeviceRecording& device) {
  std::ranges::sort(live, {}, &model::Allocation::address);
  IdleMemory idle;
  auto next = live.begin();
  for (const auto& [start, range] : reserved.ranges()) {
    const auto* segment = final_segment_at(device, start);
    const bool small = segment != nullptr && segment->expandable ? segment->small : range.end - start <= small_segment;
    const bool is_private = segment != nullptr && segment->in_private_pool;
    const auto note_gap = [&, expandable = range.expandable](std::uint64_t bytes) {
      // In the large pool, a remainder of 1 MiB or less is never split off, and stays part of the block before it.
      if (!small && !expandable && bytes <= largest_small_request) return;
      idle.bytes += bytes;
      if (is_private) idle.in_private_pools_bytes += bytes;
      if (small && !is_private) idle.in_small_pool_bytes += bytes;
      idle.largest_block_bytes = std::max(idle.largest_block_bytes, bytes);
    };
    auto cursor = start;
    for (; next != live.end() && (*next)->address < range.end; ++next) {
      note_gap(saturating_subtract((*next)->address, cursor));
      cursor = std::max(cursor, (*next)->address + round_up((*next)->bytes, block_step));
    }
    note_gap(saturating_subtract(range.end, cursor));
  }
  return idle;
}

std::vector<model::Segment> segments_at(model::Moment moment, const model::History& history,
                                        const model::Reservations& reserved, const model::DeviceRecording& device) {
  std::vector<model::Segment> segments;
  for (const auto& [start, range] : reserved.ranges()) {
    const auto* at_end = final_segment_at(device, start);
    segments.push_back({.address = start,
                        .bytes = range.end - start,
                        .expandable = range.expandable,
                        .in_private_pool = at_end != nullptr && at_end->in_private_pool});
  }
  for (const auto& each : history.allocations) {
    if (!each.alive_at(moment)) continue;
    const auto after = std::ranges::upper_bound(segments, each.address, {}, &model::Segment::address);
    if (after == segments.begin()) continue;
    auto& segment = *std::prev(after);
    const auto bytes =
        std::min(round_up(each.bytes, block_step), saturating_subtract(segment.address + segment.bytes, each.address));
    if (bytes > 0) segment.blocks.push_back({each.address, bytes, each.bytes, each.stack, true});
  }
  for (auto& segment : segments) std::ranges::sort(segment.blocks, {}, &model::Block::address);
  return segments;
}

}  // namespace gpuinfo::job::measure
