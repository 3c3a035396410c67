#pragma once

#include "cli/report_types.hpp"
#include "cli/views/snapshot.hpp"
#include "job/diagnose/run_findings.hpp"

// A job's recording, as `run` shows it at once and `snapshot` later.
namespace gpuinfo::cli {

Record job_fields(const job::model::JobOutcome& job, const job::model::HostMemory& host);
Record need_fields(const Reading<job::diagnose::Need>& need);
Record host_fields(const job::diagnose::RunProfile& profile);

// A warning for each view of the job (NVML's samples, the driver calls, a pool, Python's stacks) that missed something.
std::vector<Check> checks_of_views(const job::model::RunRecording& run);

// `run` and `snapshot` judge a GPU by the same rules, and each reports the findings under ids of its own.
struct JobCheckIds {
  CheckId out_of_memory;
  CheckId leak;
  CheckId peak;
  CheckId crash;
  CheckStatus gravest_crash;
};

std::vector<Check> checks_of(const job::diagnose::GpuFindings& findings, const JobCheckIds& ids);

DeviceReport report_on_gpu(const job::diagnose::RunProfile& profile, const job::diagnose::GpuAnalysis& analysis,
                           const SnapshotDetail& detail);

// "On GPU 0 it peaked at 12.3 GiB." This follows a sentence about the job.
std::string describe_peak(const DeviceReport& device, const job::diagnose::GpuAnalysis& analysis);

}  // namespace gpuinfo::cli
