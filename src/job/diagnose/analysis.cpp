#include "job/diagnose/analysis.hpp"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "core/cancellation.hpp"
#include "gpuinfo/pool.hpp"
#include "job/diagnose/evidence.hpp"
#include "job/diagnose/leaks.hpp"

namespace gpuinfo::job::diagnose {
namespace {

// Seven layers and one for the rest use up the colours that colour-blind readers can tell apart.
constexpr std::size_t most_layers = 7;

// Examining one out-of-memory event walks every allocation. This bounds the total work for all such events.
constexpr std::uint64_t out_of_memory_work = 10'000'000;

Totals totals_of(const model::DeviceRecording& device) {
  Totals totals{0, 0, 0, 0};
  for (const auto& segment : device.segments) {
    cancellation_point(model::analysing);
    *totals.reserved_bytes += segment.bytes;
    totals.private_pool_bytes += segment.in_private_pool ? segment.bytes : 0;
    totals.expandable = totals.expandable || segment.expandable;
    for (const auto& block : segment.blocks) {
      totals.requested_bytes += block.active ? block.requested_bytes : 0;
      *totals.allocated_bytes += block.active && !block.awaits_free ? block.bytes : 0;
      if (!block.active) totals.largest_free_block_bytes = std::max(*totals.largest_free_block_bytes, block.bytes);
    }
  }
  return totals;
}

std::vector<std::uint64_t> requested_by_moment(const model::History& history) {
  std::vector<std::uint64_t> bytes(std::size_t{history.end} + 1);
  for (const auto& allocation : history.allocations) {
    cancellation_point(model::analysing);
    bytes[allocation.born] += allocation.bytes;
    if (allocation.died != model::never) bytes[allocation.died] -= allocation.bytes;
  }
  std::partial_sum(bytes.begin(), bytes.end(), bytes.begin());
  return bytes;
}

Reading<std::uint64_t> peak_in_pool(const model::AllocationTrace& trace) {
  Pool pool{imaginary_memory_source()};
  std::vector<void*> slots(trace.slot_count);
  try {
    for (const auto& step : trace.steps) {
      cancellation_point(model::analysing);
      pool.free(slots[step.slot]);
      slots[step.slot] = pool.allocate(step.bytes);
    }
  } catch (const OutOfMemoryError&) {
    return Unknown{"the allocations are more than any GPU holds"};
  }
  return pool.statistics().peak_allocated_bytes;
}

// Walks a device's events in order.
class Replay {
 public:
  Replay(const Profile& profile, const model::DeviceRecording& device, const Surroundings& surroundings,
         Resolution resolution)
      : profile_{profile}, device_{device}, resolution_{resolution}, past_{profile, device, surroundings} {}

  Analysis run() && {
    const auto peak = static_cast<model::Moment>(std::ranges::max_element(requested_) - requested_.begin());
    // PyTorch's older call, _record_memory_history(True), keeps just the last event.
    const bool has_history = source() == model::Source::driver || profile_.recording.is_of_whole_run ||
                             device_.events.size() > (source() == model::Source::pytorch ? 1 : 0);
    analysis_.sites = profile_.sites.uses(history_, has_history ? peak : history_.end, device_.held_at_exit);
    auto at_end = requested_.back();
    for (const auto& [stack, held] : device_.held_at_exit) at_end += held.bytes;
    if (source() != model::Source::pytorch)
      analysis_.at_end = {has_segments() ? analysis_.at_end.reserved_bytes : not_recorded(source()), at_end, at_end,
                          not_recorded(source())};
    analysis_.reserved_at_start_bytes = peak_reserved_ = reserved_.bytes();
    walk_events();
    if (has_history)
      analysis_.timeline = measure::timeline_of(device_, history_, requested_, resolution_.stretch_count);
    if (resolution_.call_node_count > 0) compose(has_history ? peak : model::never);
    if (!has_history) {
      const Unknown no_history{"the file has no history"};
      analysis_.peak_requested_bytes = analysis_.peak_reserved_bytes = analysis_.pool_peak_reserved_bytes = no_history;
      analysis_.peak_roles = no_history;
      return std::move(analysis_);
    }

    analysis_.coverage = starts_mid_run() ? Coverage::partial : Coverage::whole;
    analysis_.peak_requested_bytes = requested_[peak];
    analysis_.peak_reserved_bytes = has_segments() ? Reading{peak_reserved_} : not_recorded(source());
    if (peak > 0) note_time_of_peak(peak);
    analysis_.out_of_memory_count += device_.omitted_failures;
    if (has_only_blocks(source())) {
      analysis_.pool_peak_reserved_bytes = not_recorded(source());
      analysis_.peak_roles = not_recorded(source());
      analysis_.leak = find_leak(profile_, device_, history_, analysis_.out_of_memory);
      name_holders();
      return std::move(analysis_);
    }
    analysis_.pool_peak_reserved_bytes = peak_in_pool(model::trace_of(history_));
    const auto at_peak = infer::state_at(job_, profile_.sites, peak);
    analysis_.peak_roles = at_peak.roles;
    if (resolution_.call_node_count > 0) {
      analysis_.composition.by_role = measure::layers_of(
          history_, analysis_.timeline.moments, infer::all_roles.size(), [&](const model::Allocation& each) {
            return static_cast<std::uint32_t>(infer::role_of(each, job_, at_peak));
          });
    }
    analysis_.leak = find_leak(profile_, device_, job_, analysis_.out_of_memory);
    name_holders();
    return std::move(analysis_);
  }

 private:
  [[nodiscard]] model::Source source() const { return profile_.recording.source; }

  [[nodiscard]] bool has_segments() const {
    return source() == model::Source::pytorch || source() == model::Source::array_pool;
  }

  [[nodiscard]] bool starts_mid_run() const { return requested_.front() > 0 || history_.reserved_at_start.bytes() > 0; }

  void note_time_of_peak(model::Moment peak) {
    const auto& events = device_.events;
    const auto fall =
        std::ranges::find(events.begin() + peak, events.end(), model::Action::free, &model::TraceEvent::action);
    analysis_.peak_moment = peak;
    analysis_.peak_start = events[peak - 1].time;
    analysis_.peak_end = fall != events.end() ? fall->time : Seconds::max();
  }

  void walk_events() {
    const auto& events = device_.events;
    if (events.empty()) return;
    const auto failures = static_cast<std::uint64_t>(
        std::ranges::count(events, model::Action::out_of_memory, &model::TraceEvent::action));
    const auto examined_at_each_end = std::max<std::uint64_t>(
        out_of_memory_work / 2 / (history_.allocations.size() + events.size() + device_.segments.size()), 4);
    for (model::Moment moment = 0; const auto& event : events) {
      cancellation_point(model::analysing);
      ++moment;
      reserved_.apply(event);
      peak_reserved_ = std::max(peak_reserved_, reserved_.bytes());
      if (event.action != model::Action::out_of_memory) continue;
      last_failure_ = moment;
      const auto earlier = analysis_.out_of_memory_count++;
      if (std::min(earlier, failures - 1 - earlier) < examined_at_each_end)
        analysis_.out_of_memory.push_back(examine(past_, moment, {reserved_, peak_reserved_}));
      if (earlier + 1 == failures && source() == model::Source::pytorch)
        analysis_.segments_at_failure = measure::segments_at(moment, history_, reserved_, device_);
    }
  }

  void compose(model::Moment peak) {
    const auto tree_of = [&](const measure::BytesByStack& live) {
      return measure::call_tree_of(profile_.recording, live, resolution_.call_node_count);
    };
    auto& composition = analysis_.composition;
    composition.by_site =
        measure::layers_of(history_, analysis_.timeline.moments, most_layers,
                           [&](const model::Allocation& each) { return profile_.sites.of(each.stack); });
    if (peak != model::never) composition.at_peak = tree_of(measure::live_bytes_by_stack(history_, peak));
    if (last_failure_ != model::never)
      composition.at_failure = tree_of(measure::live_bytes_by_stack(history_, last_failure_));
    auto at_end = measure::live_bytes_by_stack(history_, history_.end);
    for (const auto& [stack, held] : device_.held_at_exit) at_end[stack] += held.bytes;
    composition.at_end = tree_of(at_end);
  }

  void name_holders() {
    constexpr std::size_t most_named = 10;
    if (past_.censuses.empty()) return;
    if (analysis_.leak) analysis_.leak->holder = past_.holder_of_growth(*analysis_.leak);
    if (analysis_.ran_out_by_leak()) analysis_.out_of_memory.back().leak = analysis_.leak;
    for (const auto& use : std::views::take(analysis_.sites, most_named)) {
      analysis_.holders[use.site] = past_.holder_of([&](const model::Allocation& each) {
        return each.died == model::never && profile_.sites.of(each.stack) == use.site;
      });
    }
  }

  const Profile& profile_;
  const model::DeviceRecording& device_;
  Resolution resolution_;
  DeviceHistory past_;
  const model::History& history_ = past_.history;
  const infer::Job& job_ = past_.job;
  std::vector<std::uint64_t> requested_ = requested_by_moment(history_);
  model::Reservations reserved_ = history_.reserved_at_start;
  std::uint64_t peak_reserved_ = 0;
  model::Moment last_failure_ = model::never;
  Analysis analysis_{.source = source(), .at_end = totals_of(device_)};
};

}  // namespace

Analysis analyze(const Profile& profile, int device_index, const Surroundings& surroundings, Resolution resolution) {
  return Replay{profile, profile.recording.devices.at(device_index), surroundings, resolution}.run();
}

}  // namespace gpuinfo::job::diagnose
