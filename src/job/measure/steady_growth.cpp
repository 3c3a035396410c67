#include "job/measure/steady_growth.hpp"

#include <algorithm>
#include <numeric>
#include <vector>

namespace gpuinfo::job::measure {
namespace {

// Three stretches to each quarter. In a long run that is the last tenth to fifth.
constexpr std::size_t least_growing_stretches = 12;
// Fewer rises than this are as likely a job's phases as a loop.
constexpr std::size_t least_rises = 6;

// Each quarter has at least half of its share.
bool is_even(std::span<const std::uint64_t> levels) {
  const auto at_quarter = [&](std::size_t quarter) { return levels[quarter * (levels.size() - 1) / 4]; };
  for (std::size_t quarter = 0; quarter < 4; ++quarter) {
    if (at_quarter(quarter + 1) - at_quarter(quarter) < (levels.back() - levels.front()) / 8) return false;
  }
  return true;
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
    const auto earlier_high = *std::ranges::max_element(floors.first(first + 1));
    const bool is_new_high = saturating_subtract(levels.back(), earlier_high) >= grown / 2;
    // After a fall, `kept` is flat up to the fall, and then rises to no more than there was before.
    const bool has_fallen = *std::ranges::max_element(floors) > levels.back() + (grown / 2);
    if (!is_new_high || has_fallen || !is_even(levels) || !keeps_rising(levels)) continue;
    const auto middle = first + (levels.size() / 2);
    const auto later_half = std::max(ends.back() - ends[middle], Seconds{1e-6});
    return SteadyGrowth{grown, ends.back() - ends[first],
                        static_cast<double>(kept.back() - kept[middle]) / later_half.count()};
  }
  return std::nullopt;
}

}  // namespace gpuinfo::job::measure
