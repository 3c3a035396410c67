#include "job/infer/steps.hpp"

#include <algorithm>
#include <ranges>
#include <unordered_map>
#include <utility>

#include "core/cancellation.hpp"

namespace gpuinfo::job::infer {
namespace {

constexpr std::size_t least_rounds = 3;

// What one call did in the stretch since the last backward pass. Consecutive allocations are one visit.
struct CallVisits {
  std::vector<model::Moment> starts;
  std::uint64_t largest_bytes = 0;
  std::vector<model::Moment> record_sizes;  // the moments at which the call allocated more than ever before
};

// A call that may occur once in each iteration (round) of the job's loop: a call outside the model, or the first call
// inside it.
struct RoundMarker {
  CallId call = 0;
  std::uint64_t bytes = 0;
  std::vector<model::Moment> starts{};

  [[nodiscard]] double period() const {
    return static_cast<double>(starts.back() - starts.front()) / static_cast<double>(starts.size() - 1);
  }
  [[nodiscard]] double length() const { return period() * static_cast<double>(starts.size()); }
};

struct Stretch {
  std::unordered_map<CallId, CallVisits> calls;
  std::vector<RoundMarker> markers;  // those that recur until the stretch's end
  bool is_recurrent = false;
};

Stretch survey_stretch(const Job& job, std::span<const model::Allocation> allocations) {
  Stretch stretch;
  std::map<CallId, RoundMarker> markers;
  std::optional<CallId> previous;
  for (const auto& allocation : allocations) {
    cancellation_point(model::analysing);
    const auto& traits = job.traits(allocation.stack);
    if ((traits.phase != Phase::forward && traits.phase != Phase::plain) || traits.is_workspace) continue;
    stretch.is_recurrent = stretch.is_recurrent || traits.is_recurrent;
    auto& visits = stretch.calls[traits.call];
    if (allocation.bytes > visits.largest_bytes) visits.record_sizes.push_back(allocation.born);
    visits.largest_bytes = std::max(visits.largest_bytes, allocation.bytes);
    if (std::exchange(previous, traits.call) == traits.call) continue;
    visits.starts.push_back(allocation.born);
    auto& marker = markers.try_emplace(traits.model_call, RoundMarker{traits.call, allocation.bytes}).first->second;
    // In an nn.Sequential, all layers of one kind have the same stack, so only its size identifies the first layer.
    if (marker.call == traits.call && (traits.phase == Phase::plain || marker.bytes == allocation.bytes))
      marker.starts.push_back(allocation.born);
  }
  for (auto& [model_call, marker] : markers) {
    if (marker.starts.size() >= least_rounds && allocations.back().born - marker.starts.back() <= 2 * marker.period())
      stretch.markers.push_back(std::move(marker));
  }
  return stretch;
}

// Of the markers that span most of the loop, the least frequent one belongs to the outermost loop.
const RoundMarker* outermost_marker(const std::vector<RoundMarker>& markers) {
  double longest = 0;
  for (const auto& marker : markers) longest = std::max(longest, marker.length());
  const RoundMarker* outermost = nullptr;
  for (const auto& marker : markers) {
    const auto rank = [](const RoundMarker& each) { return std::pair{each.starts.size(), each.starts.front()}; };
    if (marker.length() >= 0.7 * longest && (outermost == nullptr || rank(marker) < rank(*outermost)))
      outermost = &marker;
  }
  return outermost;
}

std::uint64_t most_layers(const SizeCounts& parameter_sizes) {
  std::uint64_t most = 0;
  for (const auto& [bytes, count] : parameter_sizes) most = std::max(most, bytes >= 16 * KiB ? count : 0);
  return most;
}

bool marks_steps(const RoundMarker& marker, const Stretch& stretch, const SizeCounts& parameter_sizes) {
  const auto rounds = marker.starts.size();
  std::size_t most_visits = 0;
  for (const auto& [call, visits] : stretch.calls) {
    const auto in_loop = visits.starts.end() - std::ranges::lower_bound(visits.starts, marker.starts.front());
    most_visits = std::max(most_visits, static_cast<std::size_t>(in_loop));
  }
  // With a lone marker, nothing shows that control ever left the model.
  const bool is_lone = stretch.markers.size() == 1;
  const bool holds_layer_loop = most_visits > (is_lone ? 4 : 2) * (rounds - 1);
  // A recurrent cell is called once for each element of a sequence.
  return holds_layer_loop || (rounds > most_layers(parameter_sizes) && !(stretch.is_recurrent && is_lone));
}

// The moments at which some call's tensor grew, if it grows every round or every few rounds and has not stopped.
// Otherwise null.
const std::vector<model::Moment>* steadily_growing_size(const Stretch& stretch, const RoundMarker& marker) {
  const auto& records = std::ranges::max_element(stretch.calls, {}, [](const auto& each) {
                          return std::pair{each.second.record_sizes.size(), each.first};
                        })->second.record_sizes;
  const bool grows_each_round = records.size() > std::max(least_rounds, marker.starts.size() / 2);
  if (!grows_each_round && records.size() < 8) return nullptr;
  const auto period = (records.back() - records.front()) / (records.size() - 1);
  return grows_each_round || records.back() + (2 * period) >= marker.starts.back() ? &records : nullptr;
}

// Finds a loop outside any model in which one line allocates and keeps blocks until it is refused. Each allocation
// counts as a round.
std::vector<model::Moment> rounds_of_bare_loop(const Job& job, std::span<const model::Allocation> allocations,
                                               model::Moment moment) {
  constexpr std::size_t least_blocks = 8;
  std::vector<model::Moment> rounds;
  for (const auto& each : std::views::reverse(allocations)) {
    if (job.phase_of(each) != Phase::plain || job.call_of(each) != job.refused_call(moment) || !each.alive_at(moment))
      break;
    rounds.push_back(each.born);
  }
  std::ranges::reverse(rounds);
  return rounds.size() >= least_blocks ? rounds : std::vector<model::Moment>{};
}

}  // namespace

Steps steps_until(const Job& job, model::Moment moment, const SizeCounts& parameter_sizes) {
  Steps steps;
  const auto start = job.whole_since(moment);  // among thinned events, many steps would look like one
  for (const auto& pass : job.backward_passes()) {
    if (pass.last > start && pass.last < moment) steps.ends.push_back(pass.last);
  }
  steps.training_count = steps.ends.size();
  const auto tail = job.born_between(std::max(start, steps.start_of_current()), moment);
  if (tail.empty() || !job.has_stacks() || is_in_backward_pass(job.phase_of(tail.back()))) return steps;

  const auto stretch = survey_stretch(job, tail);
  const auto* marker = outermost_marker(stretch.markers);
  if (marker == nullptr) {
    std::ranges::copy(rounds_of_bare_loop(job, tail, moment), std::back_inserter(steps.ends));
    return steps;
  }
  // A loop that also ran before the last backward pass, such as one over a sequence's elements, is inside a training
  // step.
  const auto last_step =
      job.born_between(steps.ends.size() > 1 ? steps.ends[steps.ends.size() - 2] : 0, steps.start_of_current());
  const auto is_marker = [&](const model::Allocation& each) { return job.call_of(each) == marker->call; };
  if (std::ranges::any_of(last_step, is_marker) || !marks_steps(*marker, stretch, parameter_sizes)) return steps;

  // A decoder may allocate only inside its loop over the layers. Its steps then show only as growing tensor sizes.
  const auto* growth = steadily_growing_size(stretch, *marker);
  steps.sizes_grow = growth != nullptr;
  const auto& starts = growth != nullptr && 2 * growth->size() <= marker->starts.size() + 2 ? *growth : marker->starts;
  for (const auto round : std::span{starts}.subspan(1)) steps.ends.push_back(round - 1);
  return steps;
}

}  // namespace gpuinfo::job::infer
