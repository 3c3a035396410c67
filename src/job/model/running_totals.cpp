#include "job/model/running_totals.hpp"

#include <algorithm>
#include <span>

namespace gpuinfo::job::model {
namespace {

constexpr std::size_t failures_at_each_end = 8;
constexpr Tick events_after_failure = 512;  // they show whether the job went on

}  // namespace

void RunningTotals::keep_at_most(std::size_t count) {
  most_kept_ = std::min(most_kept_, count);  // what has been left out cannot come back
  thin_if_overfull();
}

void RunningTotals::allocate(const Allocation& block, Seconds time) {
  is_evicting_ = false;
  auto [live, is_new] = blocks_.try_emplace(block.address);
  if (!is_new) {
    free(block.address, time);
    live = blocks_.try_emplace(block.address).first;
  }
  auto* holding = block.is_in_trend ? &trends_.holding_of(block.stack) : nullptr;
  live->second = {{block.address, block.bytes, block.stream, block.stack, Lifetime::Kind::block, ++now_, no_tick, time},
                  holding,
                  block.padding_bytes};
  live_bytes_ += block.bytes;
  granted_bytes_ += block.bytes + block.padding_bytes;
  peak_granted_bytes_ = std::max(peak_granted_bytes_, granted_bytes_);
  used_of_reserved_bytes_ = std::max(used_of_reserved_bytes_, live_bytes_);
  for (auto* peak : {&peak_, &stretch_peaks_.back()}) {
    if (live_bytes_ > peak->bytes) *peak = {live_bytes_, now_};
  }

  if (holding != nullptr) holding->add(block.bytes);
  const auto stretch = trends_.count_allocation(time);
  if (stretch == TrendTotals::Stretch::ended_and_merged)
    merge_pairs(stretch_peaks_, [](Peak first, Peak second) { return second.bytes > first.bytes ? second : first; });
  if (stretch != TrendTotals::Stretch::goes_on) stretch_peaks_.emplace_back();
}

void RunningTotals::free(std::uint64_t address, Seconds time) {
  const auto freed = blocks_.extract(address);
  if (!freed) return;
  const auto& [lifetime, holding, padding_bytes] = freed.mapped();
  live_bytes_ -= lifetime.bytes;
  granted_bytes_ -= lifetime.bytes + padding_bytes;
  if (holding != nullptr) holding->remove(lifetime.bytes);
  retire(lifetime, time);
}

// Keeps the first and the last failures, and the one with the highest demand, which --max-peak has to see.
void RunningTotals::refuse(const TraceEvent& request) {
  is_evicting_ = false;
  failures_.push_back({request, ++now_, std::max(request.bytes, live_bytes_ + request.bytes)});  // the sum may wrap
  if (failures_.size() <= (2 * failures_at_each_end) + 1) return;
  const auto middle = failures_.begin() + failures_at_each_end;
  failures_.erase(middle->demand_bytes >= std::next(middle)->demand_bytes ? std::next(middle) : middle);
  ++omitted_failures_;
}

void RunningTotals::add_segment(std::uint64_t address, std::uint64_t bytes, Lifetime::Kind kind, Seconds time) {
  remove_segment(address, time);
  segments_[address] = {address, bytes, 0, no_stack, kind, ++now_, no_tick, time};
  reserved_bytes_ += bytes;
  if (reserved_bytes_ > peak_reserved_.bytes) peak_reserved_ = {reserved_bytes_, now_};
}

void RunningTotals::remove_segment(std::uint64_t address, Seconds time) {
  const auto removed = segments_.extract(address);
  if (!removed) return;
  auto& lifetime = removed.mapped();
  lifetime.marks.is_evicted = is_evicting_;
  reserved_bytes_ -= lifetime.bytes;
  used_of_reserved_bytes_ = std::max(live_bytes_, saturating_subtract(used_of_reserved_bytes_, lifetime.bytes));
  retire(lifetime, time);
}

void RunningTotals::mark_private(std::uint64_t address, std::uint64_t bytes) {
  for (auto each = segments_.lower_bound(address); each != segments_.end() && each->first - address < bytes; ++each)
    each->second.marks.is_private = true;
}

void RunningTotals::retire(Lifetime lifetime, Seconds time) {
  lifetime.died = ++now_;
  lifetime.death_time = time;
  past_.add(lifetime);
  thin_if_overfull();
}

void RunningTotals::thin_if_overfull() {
  if (past_.is_overfull(most_kept_))
    past_.thin(most_kept_, [this](unsigned coarseness) { return key_ranges(coarseness); });
}

// What memory was for, and why it ran out, shows in the steps around a moment. So the start, the peak and the first and
// last failure have a range, where the other key moments have only their own tick.
std::vector<TickRange> RunningTotals::key_ranges(unsigned coarseness) const {
  const Tick window = most_kept_ / 4;
  std::vector<TickRange> ranges{{0, window},
                                {saturating_subtract(peak_.tick, window / 2), peak_.tick + (window / 2)},
                                {peak_reserved_.tick, peak_reserved_.tick}};
  for (const auto& failure : failures_) {
    // The last so far may be followed by another, so every failure has had a range, and only loses it.
    const bool has_window = &failure == &failures_.front() || &failure == &failures_.back();
    ranges.push_back({saturating_subtract(failure.tick, has_window ? window : 0),
                      failure.tick + std::min(window, events_after_failure)});
  }
  const std::size_t group = std::size_t{1} << coarseness;
  for (std::span rest{stretch_peaks_}; !rest.empty(); rest = rest.subspan(std::min(group, rest.size()))) {
    const auto tick = std::ranges::max(rest.first(std::min(group, rest.size())), {}, &Peak::bytes).tick;
    ranges.push_back({tick, tick});
  }
  return joined(std::move(ranges));
}

}  // namespace gpuinfo::job::model
