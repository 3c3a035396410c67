#include "job/infer/growth.hpp"

#include <algorithm>

#include "core/cancellation.hpp"

namespace gpuinfo::job::infer {
namespace {

struct Level {
  std::int64_t bytes = 0;
  std::int64_t blocks = 0;
};

// The change in one call's live memory from the end of each step to the end of the next.
struct CallChanges {
  model::StackId stack = model::no_stack;
  std::map<std::size_t, Level> by_step;
};

std::map<CallId, CallChanges> changes_by_call(const Job& job, const Steps& steps) {
  std::map<CallId, CallChanges> calls;
  const auto& ends = steps.ends;
  auto first = ends.begin();
  for (const auto& allocation : job.history().allocations) {
    cancellation_point(model::analysing);
    while (first != ends.end() && *first < allocation.born) ++first;
    if (first == ends.end()) break;
    const auto phase = job.phase_of(allocation);
    if (allocation.died <= *first || phase == Phase::unrecorded || phase == Phase::optimizer) continue;
    auto& [stack, by_step] = calls[job.call_of(allocation)];
    stack = allocation.stack;
    const auto add = [&](auto step, std::int64_t sign) {
      auto& change = by_step[static_cast<std::size_t>(step - ends.begin())];
      change = {change.bytes + (sign * static_cast<std::int64_t>(allocation.bytes)), change.blocks + sign};
    };
    add(first, 1);
    if (const auto gone = std::lower_bound(first, ends.end(), allocation.died); gone != ends.end()) add(gone, -1);
  }
  return calls;
}

// A call's growth since it last freed more than half of what it held.
struct Climb {
  std::size_t first_step = 0;
  Level first{};
  Level now{};
  Level most{};
  std::size_t last_rise = 0;
  std::size_t byte_rises = 0;
  std::size_t byte_falls = 0;
  std::size_t block_rises = 0;
};

// Nothing if the call has stopped growing, or held about as much before, as with a bounded buffer or with results that
// are dropped after each epoch.
std::optional<Climb> climb_of(const CallChanges& changes, std::size_t step_count) {
  Climb climb;
  std::int64_t most_before = 0;
  for (const auto& [step, change] : changes.by_step) {
    const Level now{climb.now.bytes + change.bytes, climb.now.blocks + change.blocks};
    if (climb.now.blocks == 0 || 2 * now.bytes < climb.most.bytes) {
      most_before = std::max(most_before, climb.most.bytes);
      climb = {step, now, now, now, step};
      continue;
    }
    if (now.bytes > climb.most.bytes) {
      ++climb.byte_rises;
      climb.last_rise = step;
    }
    climb.byte_falls += change.bytes < 0 ? 1 : 0;
    climb.block_rises += now.blocks > climb.most.blocks ? 1 : 0;
    climb.now = now;
    climb.most = {std::max(climb.most.bytes, now.bytes), std::max(climb.most.blocks, now.blocks)};
  }
  if (climb.byte_rises < 2 || 4 * climb.byte_falls > climb.byte_rises || 4 * climb.now.bytes <= 5 * most_before)
    return std::nullopt;
  const auto interval = (climb.last_rise - climb.first_step) / climb.byte_rises;

  const bool goes_on = step_count <= climb.last_rise + 1 + interval;
  return goes_on ? std::optional{climb} : std::nullopt;
}

struct GrowingCall {
  CallId call;
  model::StackId stack;
  Climb climb;
  bool in_training;

  // False if each step instead replaces the call's tensors with larger ones, as torch.cat does.
  [[nodiscard]] bool adds_tensors() const {
    return climb.block_rises >= 2 && 2 * climb.block_rises >= climb.byte_rises;
  }
  [[nodiscard]] std::uint64_t steps() const { return climb.last_rise - climb.first_step; }
};

std::optional<Growth> sum_up(const std::vector<GrowingCall>& calls, const Job& job, const model::Sites& sites,
                             const Steps& steps) {
  if (calls.empty()) return std::nullopt;
  Growth growth;
  std::map<model::SiteId, std::uint64_t> by_site;
  std::uint64_t largest = 0;
  std::size_t calls_in_model = 0;
  for (const auto& each : calls) {
    const auto bytes = static_cast<std::uint64_t>(each.climb.now.bytes);
    growth.bytes += bytes;
    growth.bytes_per_step +=
        saturating_subtract(bytes, static_cast<std::uint64_t>(each.climb.first.bytes)) / each.steps();
    by_site[sites.caller_of(each.stack)] += bytes;
    calls_in_model += job.traits(each.stack).phase == Phase::forward ? 1 : 0;
    if (bytes <= largest) continue;
    largest = bytes;
    growth.steps = each.steps() + 1;
    growth.since = steps.ends.at(each.climb.first_step);
    growth.until = steps.ends.at(each.climb.last_rise);
    growth.in_training = each.in_training;
  }
  growth.site = std::ranges::max_element(by_site, {}, [](const auto& each) { return each.second; })->first;
  growth.keeps_graphs = calls_in_model >= 2;
  if (const auto duration = job.time_of(growth.until) - job.time_of(growth.since); duration > Seconds{})
    growth.bytes_per_second = static_cast<double>(growth.bytes_per_step * (growth.steps - 1)) / duration.count();
  return growth;
}

}  // namespace

Growths find_growth(const Job& job, const model::Sites& sites, const Steps& steps, bool has_weights) {
  std::vector<GrowingCall> growing;
  std::int64_t replaced_in_model = 0;
  std::int64_t replaced_elsewhere = 0;
  for (const auto& [call, changes] : changes_by_call(job, steps)) {
    const auto last_change = changes.by_step.rbegin()->first;
    // Judge a training leak by the training steps alone, so that a later loop, such as an evaluation, does not hide it.
    const bool in_training = last_change <= steps.training_count && steps.training_count > 0;
    const auto climb = climb_of(changes, in_training ? steps.training_count : steps.ends.size());
    if (!climb) continue;
    const auto& each = growing.emplace_back(GrowingCall{call, changes.stack, *climb, in_training});
    if (!each.adds_tensors() && !in_training)
      (job.traits(each.stack).phase == Phase::forward ? replaced_in_model : replaced_elsewhere) += climb->now.blocks;
  }

  Growths growths;
  std::vector<GrowingCall> leaks;
  std::vector<GrowingCall> caches;
  for (const auto& each : growing) {
    const auto& traits = job.traits(each.stack);
    const bool in_model = traits.phase == Phase::forward;
    // A KV cache has keys and values for every layer, whereas results collected with torch.cat are a tensor or two.
    const bool acts_as_cache =
        each.adds_tensors() ? steps.sizes_grow : (in_model ? replaced_in_model >= 2 : replaced_elsewhere >= 4);
    if (!each.in_training && (traits.names_cache || (acts_as_cache && has_weights))) {
      caches.push_back(each);
      growths.cache_calls.insert(each.call);
      continue;
    }
    // If batches get longer, the tensors that one step leaves for the next grow too. Collected results grow much
    // faster.
    const bool gathers =
        traits.phase == Phase::plain && each.climb.now.bytes >= 3 * each.climb.first.bytes &&
        each.climb.byte_falls == 0 &&
        2 * each.climb.now.bytes >= each.climb.first.bytes * static_cast<std::int64_t>(each.steps() + 1);
    if (each.adds_tensors() || gathers) leaks.push_back(each);
  }
  growths.leak = sum_up(leaks, job, sites, steps);
  growths.cache = sum_up(caches, job, sites, steps);
  return growths;
}

}  // namespace gpuinfo::job::infer
