#pragma once

#include "job/diagnose/run_analysis.hpp"

namespace gpuinfo::job::diagnose {

// What of the job the ledger does not cover. Empty if it covers all.
std::vector<std::string> gaps_in_ledger(const model::RunRecording& run, const model::RunGpu& gpu);

// The job's contexts grew after its pools had taken the rest of the card. A real card would have refused that.
bool has_outgrown_card(const model::RunGpu& gpu);

// Nothing without --card, and without --spill.
std::optional<Finding> judge_card(const RunProfile& profile, const GpuAnalysis& analysis);
std::optional<Finding> judge_spill(const RunProfile& profile, const GpuAnalysis& analysis);

}  // namespace gpuinfo::job::diagnose
