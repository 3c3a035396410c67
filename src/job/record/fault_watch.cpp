#include "job/record/fault_watch.hpp"

#include <algorithm>

namespace gpuinfo::job::record {

void FaultWatch::add_round(const node::Gpu& gpu, const node::HeardXids* heard, Seconds end) {
  if (const auto& errors = gpu.details.ecc.uncorrected) {
    if (!first_uncorrected_errors_) first_uncorrected_errors_ = *errors;
    faults_.uncorrected_errors = saturating_subtract(*errors, first_uncorrected_errors_.value_or(0));
  }
  faults_.is_lost = gpu.problem && gpu.problem->kind == ErrorKind::device_fault;
  if (heard == nullptr) return;
  faults_.heard_since = heard->gap ? std::nullopt : std::optional{faults_.heard_since.value_or(end)};
  for (const auto& counted : heard->counts) {
    const unsigned number = counted.first;
    if (std::exchange(xid_counts_[number], counted.second) == counted.second) continue;
    std::erase_if(faults_.xids, [&](const auto& each) { return each.number == number; });
    faults_.xids.push_back({number, end});
  }
}

}  // namespace gpuinfo::job::record
