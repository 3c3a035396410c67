// Turns running totals into a DeviceRecording.

#include <algorithm>
#include <array>
#include <utility>

#include "job/model/running_totals.hpp"

namespace gpuinfo::job::model {
namespace {

// PyTorch serves requests of up to 1 MiB from segments, or mapped pages, of this size.
constexpr std::uint64_t small_segment_bytes = 2 * MiB;

TraceEvent event_of(const Lifetime& lifetime, bool is_birth) {
  constexpr std::array births{Action::allocate, Action::add_segment, Action::map};
  constexpr std::array deaths{Action::free, Action::remove_segment, Action::unmap};
  const auto kind = static_cast<std::size_t>(lifetime.kind);
  return {lifetime.address,
          lifetime.bytes,
          lifetime.stream,
          is_birth ? lifetime.stack : no_stack,
          is_birth ? births.at(kind) : deaths.at(kind),
          is_birth ? lifetime.birth_time : lifetime.death_time,
          lifetime.marks};
}

// `segment` has its live blocks, in order.
void add_free_blocks(Segment& segment) {
  const auto end = segment.address + segment.bytes;
  auto cursor = segment.address;
  for (auto block : std::exchange(segment.blocks, {})) {
    if (block.address < cursor) continue;  // an event was lost
    if (block.address > cursor) segment.blocks.push_back({cursor, block.address - cursor});
    block.bytes = std::min(block.bytes, end - block.address);
    cursor = block.address + block.bytes;
    segment.blocks.push_back(block);
  }
  if (cursor < end) segment.blocks.push_back({cursor, end - cursor});
}

}  // namespace

void RunningTotals::add_buffers(Buffers which, std::vector<Buffer>& live, std::vector<Buffer>& freed) const {
  const auto is_private = [&](std::uint64_t address) {
    const auto after = segments_.upper_bound(address);
    return after != segments_.begin() && std::prev(after)->second.marks.is_private &&
           address - std::prev(after)->first < std::prev(after)->second.bytes;
  };
  for (const auto& [address, block] : blocks_) {
    if (which == Buffers::with_freed || !is_private(address))
      live.push_back({address, block.lifetime.bytes, block.lifetime.stack});
  }
  if (which != Buffers::with_freed) return;
  for (const auto& each : past_.latest()) {
    if (each.kind == Lifetime::Kind::block) freed.push_back({each.address, each.bytes, each.stack, each.death_time});
  }
}

std::vector<Segment> RunningTotals::live_segments() const {
  std::vector<Segment> segments;
  for (const auto& [address, live] : segments_) {
    const Segment next{address,
                       live.bytes,
                       0,
                       live.bytes <= small_segment_bytes,
                       live.kind == Lifetime::Kind::mapped_segment,
                       live.marks.is_private};
    const bool extends_last = !segments.empty() && next.expandable && segments.back().expandable &&
                              segments.back().address + segments.back().bytes == address;
    if (extends_last) {
      segments.back().bytes += next.bytes;
    } else {
      segments.push_back(next);
    }
  }
  for (const auto& [address, live] : blocks_) {
    const auto after = std::ranges::upper_bound(segments, address, {}, &Segment::address);
    if (after == segments.begin() || address - std::prev(after)->address >= std::prev(after)->bytes) continue;
    const auto& block = live.lifetime;
    std::prev(after)->stream = block.stream;
    std::prev(after)->blocks.push_back({address, block.bytes + live.padding_bytes, block.bytes, block.stack, true});
  }
  for (auto& segment : segments) {
    std::ranges::sort(segment.blocks, {}, &Block::address);
    add_free_blocks(segment);
  }
  return segments;
}

DeviceRecording RunningTotals::read() const {
  struct Change {
    Tick tick;
    const Lifetime* lifetime;  // null for a failure
  };
  std::vector<Change> changes;
  changes.reserve((2 * (past_.older().size() + past_.latest().size())) + blocks_.size() + segments_.size() +
                  failures_.size());
  for (const auto* lifetimes : {&past_.older(), &past_.latest()}) {
    for (const auto& each : *lifetimes) changes.insert(changes.end(), {{each.born, &each}, {each.died, &each}});
  }
  for (const auto& [address, live] : blocks_) changes.push_back({live.lifetime.born, &live.lifetime});
  for (const auto& [address, live] : segments_) changes.push_back({live.born, &live});
  for (const auto& failure : failures_) changes.push_back({failure.tick, nullptr});
  std::ranges::sort(changes, {}, &Change::tick);

  DeviceRecording device{.segments = live_segments(), .omitted_failures = omitted_failures_, .trends = trends_.read()};
  for (auto failure = failures_.begin(); const auto& [tick, lifetime] : changes)
    device.events.push_back(lifetime != nullptr ? event_of(*lifetime, tick == lifetime->born) : (failure++)->request);

  const auto moment_of = [&](Tick tick) {
    return static_cast<Moment>(std::ranges::upper_bound(changes, tick, {}, &Change::tick) - changes.begin());
  };
  const auto whole = past_.whole_ranges([this](unsigned coarseness) { return key_ranges(coarseness); });
  for (std::size_t i = 1; i < whole.size(); ++i)
    device.thinned.push_back({moment_of(whole[i - 1].last), moment_of(whole[i].first)});
  return device;
}

}  // namespace gpuinfo::job::model
