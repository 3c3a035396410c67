#pragma once

#include "diagnostics/check/evidence.hpp"
#include "health/log_rules.hpp"

namespace gpuinfo::check {

// A whole GPU, or a MIG instance that was loaded.
struct GpuVerdict {
  node::Gpu gpu;                                  // as it was last read
  const load::GpuRun<LoadResult>* run = nullptr;  // points into the evidence; null if it was not loaded
  std::vector<Check> checks{};
  CheckStatus status = CheckStatus::skip;
  bool hidden = false;  // hidden from CUDA, so only its counters were read
};

struct Verdict {
  std::optional<Problem> error{};
  bool error_is_among_checks = false;
  std::vector<Check> checks{};  // of the node
  std::vector<GpuVerdict> gpus{};
  Reading<health::JudgedLog> kernel_log{};
  std::string summary{};  // what was checked, as the reason for a pass
};

// Pure: the same evidence always gets the same verdict.
Verdict judge(const Evidence& evidence, const Options& options);

}  // namespace gpuinfo::check
