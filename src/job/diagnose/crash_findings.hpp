#pragma once

#include <functional>

#include "job/diagnose/crash.hpp"

// The words for a crash, and the checks run.crash and run.guard.
namespace gpuinfo::job::diagnose {

struct CrashWords {
  std::string cause{};   // "an illegal memory access"
  std::string buffer{};  // these are sentences, and may be empty
  std::string blame{};
  std::string remedy{};
};

// `place_of` names a stack's line, or gives nothing.
CrashWords word_crash(const CrashDiagnosis& crash, const model::RunRecording& run,
                      const std::function<std::string(model::StackId)>& place_of);

// "kernel fill", or "a CUDA graph with kernel fill"
std::string describe(const RankedLaunch& launch);

Finding judge_crash(const CrashDiagnosis& crash, const model::RunRecording& run, const model::Sites& sites);

// Of a run under --guard in which nothing was found.
Finding judge_guard(const model::RunRecording& run, bool has_run_out);

}  // namespace gpuinfo::job::diagnose
