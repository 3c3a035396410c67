#include "job/diagnose/leaks.hpp"

#include <algorithm>

#include "job/measure/steady_growth.hpp"
#include "job/model/trend_totals.hpp"

namespace gpuinfo::job::diagnose {
namespace {

// Between steps. Less than this takes over 300,000 steps to fill 80 GiB.
constexpr std::uint64_t least_leak_bytes_per_step = 256 * KiB;
constexpr std::uint64_t least_leak_steps = 5;

// By trend. Building a model, or one pass through its layers, also grows steadily, but only for a moment.
constexpr std::uint64_t least_steady_leak_bytes = MiB;
constexpr Seconds least_steady_leak_duration{1};

struct SteadyLeak {
  infer::Growth growth{};
  Seconds duration{};
};

// Sums up the sites that grow steadily, and names the one that grew most.
std::optional<SteadyLeak> find_steady_leak(const Profile& profile, const model::Trends& trends,
                                           const std::function<bool(model::StackId)>& may_leak) {
  std::map<model::SiteId, std::vector<std::uint64_t>> by_site;
  for (const auto& [stack, floors] : trends.floors) {
    if (!may_leak(stack)) continue;
    auto& sums = by_site.try_emplace(profile.sites.caller_of(stack), floors.size()).first->second;
    std::ranges::transform(sums, floors, sums.begin(), std::plus{});
  }
  SteadyLeak leak;
  std::uint64_t most_grown = 0;
  for (const auto& [site, floors] : by_site) {
    const auto growth = measure::find_steady_growth(floors, trends.ends);
    if (!growth || growth->bytes < least_steady_leak_bytes) continue;
    leak.growth.bytes += floors.back();
    leak.growth.bytes_per_second += growth->bytes_per_second;
    if (growth->bytes <= most_grown) continue;
    most_grown = growth->bytes;
    leak.growth.site = site;
    leak.duration = growth->duration;
  }
  return most_grown > 0 ? std::optional{leak} : std::nullopt;
}

// What a site had not freed when the job ended, counted as the trends count it.
model::BlockTotal never_freed_at(model::SiteId site, const Profile& profile, const model::DeviceRecording& device,
                                 std::span<const model::Allocation> allocations) {
  model::BlockTotal kept;
  const auto add = [&](model::StackId stack, model::BlockTotal more) {
    if (profile.sites.caller_of(stack) == site) kept = {kept.bytes + more.bytes, kept.count + more.count};
  };
  for (const auto& each : allocations) {
    if (each.died == model::never) add(each.stack, {model::occupied_bytes(each.bytes), 1});
  }
  for (const auto& [stack, held] : device.held_at_exit)
    add(stack, {std::max(held.bytes, held.count * model::occupied_bytes(1)), held.count});
  return kept;
}

bool is_diagnosed_as_leak(const std::vector<OutOfMemory>& failures) {
  return !failures.empty() && failures.back().diagnosis == Diagnosis::leak;
}

std::optional<infer::Growth> leak_between_steps(const Profile& profile, const model::DeviceRecording& device,
                                                const infer::Job& job, const infer::JobState& state) {
  const auto& leak = state.growths.leak;
  if (!leak || leak->bytes_per_step < least_leak_bytes_per_step || leak->steps < least_leak_steps) return std::nullopt;
  // A loop that does not train ends when its data does. If the job then freed most of the results, it was collecting
  // them on purpose.
  const auto kept = never_freed_at(leak->site, profile, device, job.born_between(leak->since, model::never));
  return leak->in_training || leak->keeps_graphs || 2 * kept.bytes >= leak->bytes ? leak : std::nullopt;
}

}  // namespace

std::optional<infer::Growth> find_leak(const Profile& profile, const model::DeviceRecording& device,
                                       const model::History& history, const std::vector<OutOfMemory>& failures) {
  if (is_diagnosed_as_leak(failures)) return failures.back().leak;
  const auto& trends = device.trends;
  auto leak = find_steady_leak(profile, trends, [](model::StackId) { return true; });
  if (!leak || leak->duration < least_steady_leak_duration) return std::nullopt;
  // A pool that allocates nothing is idle, as a server between requests. But a program may compute for hours without
  // calling the driver's allocator, and then its allocations were its set-up.
  if (profile.recording.source == model::Source::driver &&
      trends.until - trends.ends.back() > std::max(leak->duration / 4, least_steady_leak_duration))
    return std::nullopt;
  const auto kept = never_freed_at(leak->growth.site, profile, device, history.allocations);
  if (kept.count == 0 || 2 * kept.bytes < leak->growth.bytes) return std::nullopt;
  leak->growth.bytes = std::max(leak->growth.bytes, kept.bytes);
  leak->growth.steps = kept.count;
  leak->growth.bytes_per_step = kept.bytes / kept.count;
  return leak->growth;
}

std::optional<infer::Growth> find_leak(const Profile& profile, const model::DeviceRecording& device,
                                       const infer::Job& job, std::vector<OutOfMemory>& failures) {
  if (is_diagnosed_as_leak(failures)) return failures.back().leak;
  const auto& allocations = job.history().allocations;
  if (allocations.empty()) return std::nullopt;
  // Judge at the last allocation, since the job's teardown would free a leak too.
  const auto state = infer::state_at(job, profile.sites, allocations.back().born + 1);
  const auto between_steps = leak_between_steps(profile, device, job, state);
  const auto steady = find_steady_leak(profile, device.trends, [&](model::StackId stack) {
    return job.traits(stack).phase != infer::Phase::build &&
           !state.growths.cache_calls.contains(job.traits(stack).call);
  });
  if (!steady) return between_steps;

  const auto& ends = state.steps.ends;
  const bool iterates = ends.size() >= least_leak_steps;
  auto* fatal = failures.empty() || failures.back().survived ? nullptr : &failures.back();
  const bool is_explained = fatal != nullptr && fatal->diagnosis != Diagnosis::unknown;
  const auto kept = never_freed_at(steady->growth.site, profile, device, allocations);
  const bool is_kept =
      state.steps.training_count >= least_leak_steps || fatal != nullptr || 2 * kept.bytes >= steady->growth.bytes;
  if (!is_kept || (!iterates && (is_explained || steady->duration < least_steady_leak_duration))) return between_steps;

  auto leak = state.growths.leak.value_or(infer::Growth{});
  leak.site = steady->growth.site;
  leak.bytes = std::max(steady->growth.bytes, kept.bytes);
  leak.bytes_per_second = steady->growth.bytes_per_second;
  if (fatal != nullptr && !is_explained && 2 * leak.bytes >= fatal->live_bytes) {
    fatal->diagnosis = Diagnosis::leak;
    fatal->leak = leak;
  }
  return leak;
}

}  // namespace gpuinfo::job::diagnose
