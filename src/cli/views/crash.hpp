#pragma once

#include "cli/views/brief.hpp"

namespace gpuinfo::cli {

// The key `crash`, which is null if there was none.
Record crash_fields(const job::diagnose::RunProfile& profile, const job::diagnose::GpuAnalysis& analysis);

GpuBrief brief_of_crash(const std::string& title, const job::diagnose::RunProfile& profile,
                        const job::diagnose::CrashDiagnosis& crash);

}  // namespace gpuinfo::cli
