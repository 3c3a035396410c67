#include "job/model/lifetimes.hpp"

#include <algorithm>

#include "job/model/trend_totals.hpp"

namespace gpuinfo::job::model {
namespace {

bool is_live_in_any(const Lifetime& lifetime, const std::vector<TickRange>& ranges) {
  const auto range = std::ranges::lower_bound(ranges, lifetime.born, {}, &TickRange::last);
  return range != ranges.end() && range->first < lifetime.died;
}

}  // namespace

std::vector<TickRange> joined(std::vector<TickRange> ranges) {
  std::ranges::sort(ranges, {}, &TickRange::first);
  std::vector<TickRange> apart;
  for (const auto& range : ranges) {
    if (apart.empty() || range.first > apart.back().last) apart.push_back(range);
    apart.back().last = std::max(apart.back().last, range.last);
  }
  return apart;
}

void PastLifetimes::thin(std::size_t most_latest, const KeyRanges& key_ranges) {
  auto ranges = key_ranges(coarseness_);
  for (; latest_.size() > most_latest; latest_.pop_front()) {
    if (is_live_in_any(latest_.front(), ranges)) older_.push_back(latest_.front());
    thinned_until_ = latest_.front().died;
  }
  // Key ranges are superseded, as by a higher peak. If the rest still hold too much, give up every other stretch's.
  if (older_.size() <= std::max(most_latest, older_after_review_ + (older_after_review_ / 2))) return;
  while (true) {
    std::erase_if(older_, [&](const Lifetime& each) { return !is_live_in_any(each, ranges); });
    if (older_.size() <= most_latest * 3 / 4 || (std::size_t{1} << coarseness_) >= most_stretches) break;
    ranges = key_ranges(++coarseness_);
  }
  older_after_review_ = older_.size();
}

std::vector<TickRange> PastLifetimes::whole_ranges(const KeyRanges& key_ranges) const {
  auto ranges = key_ranges(coarseness_);
  ranges.push_back({thinned_until_, no_tick});
  return joined(std::move(ranges));
}

}  // namespace gpuinfo::job::model
