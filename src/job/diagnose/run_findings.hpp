#pragma once

#include "core/check.hpp"
#include "job/diagnose/run_analysis.hpp"
#include "job/measure/steady_growth.hpp"

namespace gpuinfo::job::diagnose {

struct GpuFindings {
  Finding out_of_memory;
  std::optional<Finding> leak{};
  std::optional<Finding> jax_preallocation{};
  std::optional<Finding> peak{};  // only with --max-peak
  std::optional<Finding> card{};
  std::optional<Finding> spill{};
  std::optional<Finding> crash{};
};

// The pool whose last failure counts for the whole GPU, or else the driver.
struct FailedPart {
  const Analysis* analysis;
  const Profile* profile;
  const PoolAnalysis* pool;  // null for the driver
};

std::optional<FailedPart> find_failure(const RunProfile& profile, const GpuAnalysis& analysis);

GpuFindings judge_gpu(const RunProfile& profile, const GpuAnalysis& analysis, std::optional<std::uint64_t> max_peak);

std::optional<measure::SteadyGrowth> find_host_growth(const RunProfile& profile);

// Nothing unless the OOM killer ended the job, or its host memory grows steadily.
std::optional<Finding> judge_host_memory(const RunProfile& profile);

}  // namespace gpuinfo::job::diagnose
