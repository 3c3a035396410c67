#include "job/model/trend_totals.hpp"

#include <algorithm>
#include <utility>

namespace gpuinfo::job::model {

TrendTotals::Stretch TrendTotals::end_stretch(Seconds time) {
  in_stretch_ = 0;
  for (auto& [stack, holding] : holdings_) {
    const auto floor = std::exchange(holding.floor_, holding.bytes_);
    if (floor == 0 && holding.floors_.empty()) continue;
    holding.floors_.resize(ends_.size());
    holding.floors_.push_back(floor);
  }
  ends_.push_back(time);
  if (ends_.size() < most_stretches) return Stretch::ended;

  stretch_length_ *= 2;
  merge_pairs(ends_, std::ranges::max);
  for (auto& [stack, holding] : holdings_) {
    merge_pairs(holding.floors_, std::ranges::min);
    if (std::ranges::all_of(holding.floors_, std::logical_not{})) holding.floors_ = std::vector<std::uint64_t>{};
  }
  return Stretch::ended_and_merged;
}

Trends TrendTotals::read() const {
  Trends trends{ends_};
  for (const auto& [stack, holding] : holdings_) {
    if (!holding.floors_.empty()) trends.floors.emplace(stack, holding.floors_);
  }
  return trends;
}

}  // namespace gpuinfo::job::model
