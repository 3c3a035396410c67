#pragma once

#include "node/sampling/telemetry.hpp"

// CUDA's error codes rarely say whose fault an error is. These rules decide that from the Xids, the NVML readings and
// the other GPUs' results.
namespace gpuinfo::load {

struct CrashContext {
  bool runs_user_kernel = false;
  bool has_watchdog = false;   // a display's watchdog also kills correct kernels
  bool twin_finished = false;  // an identical GPU ran the same work to its end
};

// Returns the worker's problem, with a more exact kind and message where the evidence supports that.
Problem explain_load_problem(Problem problem, const node::Conditions& conditions, const CrashContext& context);

}  // namespace gpuinfo::load
