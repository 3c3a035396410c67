#pragma once

#include "cli/report_types.hpp"
#include "job/fit/trial.hpp"

namespace gpuinfo::cli {

// "64 fits, and needs 12.3 GiB (8.1 s)"
std::string describe_trial(const job::fit::TrialResult& trial);

Record fit_fields(const job::fit::TrialPlan& plan, const job::fit::Search& search,
                  const std::vector<job::fit::TrialResult>& trials);

}  // namespace gpuinfo::cli
