#pragma once

#include "cli/report_types.hpp"
#include "job/diagnose/comparison.hpp"

// A recording beside its baseline, or beside the other ranks.
namespace gpuinfo::cli {

// Compares with the baseline's device of the same index, or else with the baseline's busiest device.
Record baseline_fields(const std::vector<job::diagnose::Footprint>& baseline, const job::diagnose::Footprint& now,
                       std::uint64_t top);

Record rank_row(const job::diagnose::Footprint& rank);

}  // namespace gpuinfo::cli
