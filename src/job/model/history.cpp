#include "job/model/history.hpp"

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "core/cancellation.hpp"

namespace gpuinfo::job::model {

void Reservations::add(std::uint64_t address, std::uint64_t bytes, bool expandable) {
  if (bytes == 0) return;
  remove(address, bytes);
  bytes_ += bytes;
  auto added = ranges_.emplace(address, Range{address + bytes, expandable}).first;
  const auto join_next = [&](auto range) {
    const auto next = std::next(range);
    if (next == ranges_.end() || next->first != range->second.end || !range->second.expandable ||
        !next->second.expandable)
      return;
    range->second.end = next->second.end;
    ranges_.erase(next);
  };
  join_next(added);
  if (added != ranges_.begin()) join_next(std::prev(added));
}

void Reservations::remove(std::uint64_t address, std::uint64_t bytes) {
  const auto end = address + bytes;
  auto range = ranges_.upper_bound(address);
  if (range != ranges_.begin() && std::prev(range)->second.end > address) --range;
  while (bytes > 0 && range != ranges_.end() && range->first < end) {
    const auto [start, old] = *range;
    range = ranges_.erase(range);
    bytes_ -= std::min(old.end, end) - std::max(start, address);
    if (start < address) ranges_.emplace(start, Range{address, old.expandable});
    if (old.end > end) ranges_.emplace(end, old);
  }
}

void Reservations::apply(const TraceEvent& event) {
  if (event.action == Action::add_segment || event.action == Action::map)
    add(event.address, event.bytes, event.action == Action::map);
  if (event.action == Action::remove_segment || event.action == Action::unmap) remove(event.address, event.bytes);
}

void Reservations::undo(const TraceEvent& event) {
  if (event.action == Action::add_segment || event.action == Action::map) remove(event.address, event.bytes);
  if (event.action == Action::remove_segment || event.action == Action::unmap)
    add(event.address, event.bytes, event.action == Action::unmap);
}

Moment whole_since(const DeviceRecording& device, Moment moment) {
  const auto later = std::ranges::lower_bound(device.thinned, moment, {}, &ThinnedSpan::from);
  return later == device.thinned.begin() ? 0 : std::min(std::prev(later)->until, moment);
}

History history_of(const DeviceRecording& device, Source source) {
  History history;
  auto& allocations = history.allocations;
  std::vector<Allocation> earlier;
  std::unordered_map<std::uint64_t, std::size_t> live;
  std::unordered_map<std::uint64_t, std::uint32_t> streams;
  const auto stream_number = [&](std::uint64_t stream) {
    return streams.try_emplace(stream, streams.size()).first->second;
  };

  for (const auto& event : device.events) {
    cancellation_point(analysing);
    const Moment now = ++history.end;
    if ((event.action != Action::allocate && event.action != Action::free) || event.bytes == 0) continue;
    // An address that is allocated again must have been freed, even if the log lost that.
    if (const auto known = live.extract(event.address)) {
      allocations[known.mapped()].died = now;
    } else if (event.action == Action::free) {
      earlier.push_back({event.address, event.bytes, stream_number(event.stream), no_stack, 0, now});
    }
    if (event.action == Action::free) continue;
    live.emplace(event.address, allocations.size());
    allocations.push_back({event.address, event.bytes, stream_number(event.stream), event.stack, now});
  }

  for (const auto& segment : device.segments) {
    history.reserved_at_start.add(segment.address, segment.bytes, segment.expandable);
    for (const auto& block : segment.blocks) {
      if (!block.active || block.requested_bytes == 0 || live.erase(block.address) > 0) continue;
      earlier.push_back({block.address, block.requested_bytes, stream_number(segment.stream), block.stack});
    }
  }
  // The final segments are authoritative: a block that they lack was freed after the recording stopped.
  if (source == Source::pytorch && !live.empty()) {
    ++history.end;
    for (const auto& [address, index] : live) allocations[index].died = history.end;
  }
  for (const auto& event : std::views::reverse(device.events)) history.reserved_at_start.undo(event);

  allocations.insert(allocations.begin(), earlier.begin(), earlier.end());
  history.stream_count = std::max(static_cast<std::uint32_t>(streams.size()), 1U);
  return history;
}

AllocationTrace trace_of(const History& history) {
  constexpr std::uint32_t most_streams = 256;
  const auto& allocations = history.allocations;
  std::vector<std::pair<Moment, std::uint32_t>> deaths;
  for (std::uint32_t i = 0; i < allocations.size(); ++i) {
    if (allocations[i].died != never) deaths.emplace_back(allocations[i].died, i);
  }
  std::ranges::sort(deaths);

  AllocationTrace trace{.stream_count = std::min(history.stream_count, most_streams)};
  trace.steps.reserve(allocations.size() + deaths.size());
  std::vector<std::uint32_t> slot_of(allocations.size());
  std::vector<std::uint32_t> vacant;
  auto death = deaths.begin();
  const auto free_until = [&](Moment moment) {
    for (; death != deaths.end() && death->first <= moment; ++death) {
      vacant.push_back(slot_of[death->second]);
      trace.steps.push_back({0, vacant.back(), allocations[death->second].stream % most_streams});
    }
  };
  for (std::size_t i = 0; i < allocations.size(); ++i) {
    cancellation_point(analysing);
    free_until(allocations[i].born);
    if (vacant.empty()) vacant.push_back(trace.slot_count++);
    slot_of[i] = vacant.back();
    vacant.pop_back();
    trace.steps.push_back({allocations[i].bytes, slot_of[i], allocations[i].stream % most_streams});
  }
  free_until(never);
  return trace;
}

}  // namespace gpuinfo::job::model
