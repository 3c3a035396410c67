#include "job/measure/steady_growth.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

namespace gpuinfo::job::measure {
namespace {

// Three stretches to each quarter. In a long run that is the last tenth to fifth.
constexpr std::size_t least_growing_stretches = 12;
// Fewer rises than this are as likely a job's phases as a loop.
constexpr std::size_t least_rises = 6;

std::array<std::uint64_t, 4> rises_by_quarter(std::span<const std::uint64_t> levels) {
  const auto at = [&](std::size_t quarter) { return levels[quarter * (levels.size() - 1) / 4]; };
  return {at(1) - at(0), at(2) - at(1), at(3) - at(2), at(4) - at(3)};
}

// Each quarter has at least half of its share.
bool is_even(std::span<const std::uint64_t> levels) {
  return std::ranges::min(rises_by_quarter(levels)) >= (levels.back() - levels.front()) / 8;
}

// As a cache does that has ever more hits. Quarters of fewer stretches differ that much by rounding alone.
bool is_slowing(std::span<const std::uint64_t> levels) {
  const auto rises = rises_by_quarter(levels);
  const auto is_slower = [&](std::size_t quarter) { return rises.at(quarter) < rises.at(quarter - 1) / 6 * 5; };
  return levels.size() >= 2 * least_growing_stretches && is_slower(1) && is_slower(2) && is_slower(3);
}

// It has risen often enough, and the wait since the last rise is not out of line with the earlier waits.
bool keeps_rising(std::span<const std::uint64_t> levels) {
  std::size_t rises = 0;
  std::size_t wait = 0;
  std::size_t longest_wait = 0;
  for (std::size_t i = 1; i < levels.size(); ++i) {
    ++wait;
    if (levels[i] == levels[i - 1]) continue;
    if (rises++ > 0) longest_wait = std::max(longest_wait, wait);
    wait = 0;
  }
  return rises >= least_rises && wait <= 2 * longest_wait;
}

}  // namespace

std::optional<SteadyGrowth> find_steady_growth(std::span<const std::uint64_t> floors, std::span<const Seconds> ends) {
  // What is never given back: the least of each floor and all later ones.
  std::vector<std::uint64_t> kept(floors.size());
  std::partial_sum(floors.rbegin(), floors.rend(), kept.rbegin(), std::ranges::min);

  for (std::size_t first = 0; first + least_growing_stretches <= kept.size(); ++first) {
    const auto levels = std::span{kept}.subspan(first);
    const auto grown = levels.back() - levels.front();
    // A high in the run's first quarter, before the growth, is of the job's start-up.
    const auto since_start_up = std::min(first, kept.size() / 4);
    const auto earlier_high = std::ranges::max(floors.subspan(since_start_up, first + 1 - since_start_up));
    const bool is_new_high = saturating_subtract(levels.back(), earlier_high) >= grown / 2;
    const bool has_fallen = std::ranges::max(floors.subspan(first)) > levels.back() + (grown / 2);
    if (!is_new_high || has_fallen || !is_even(levels) || !keeps_rising(levels)) continue;
    if (is_slowing(levels)) break;  // a shorter span would look even
    const auto middle = first + (levels.size() / 2);
    const auto last_rise = static_cast<std::size_t>(std::ranges::find(kept, kept.back()) - kept.begin());
    const auto later_half = std::max(ends.back() - ends[middle], Seconds{1e-6});
    return SteadyGrowth{grown,           kept[middle] - kept[first],
                        ends[first],     ends[middle],
                        ends[last_rise], static_cast<double>(kept.back() - kept[middle]) / later_half.count()};
  }
  return std::nullopt;
}

}  // namespace gpuinfo::job::measure
