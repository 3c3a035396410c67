#pragma once

#include "cli/report_types.hpp"
#include "job/diagnose/analysis.hpp"

namespace gpuinfo::cli {

inline constexpr std::uint64_t usual_site_count = 10;

struct SnapshotDetail {
  std::uint64_t top = usual_site_count;
  bool verbose = false;  // if set, JSON also has each site's stack
  job::diagnose::Resolution resolution{};
  bool is_live = false;  // the job is still running
};

// "parameters_bytes" and "Parameters". The key is made from the label, so changing a label changes the JSON.
std::string key_of(job::infer::Role role);
std::string label_of(job::infer::Role role);

// One device's section: failures, roles and sites first, and then the allocator's figures.
Record snapshot_fields(const job::diagnose::Profile& profile, int device_index, const job::diagnose::Analysis& analysis,
                       const SnapshotDetail& detail);

// The parts of that section. For a whole GPU, `run` takes the first two from the pools too.
Record site_fields(const job::model::Sites& sites, job::model::SiteId site);
Record refusal_fields(const job::diagnose::OutOfMemory& failure, const job::model::Sites& sites);
Record cause_fields(const job::diagnose::OutOfMemory& failure, const job::model::Sites& sites);
Table failure_table(const job::diagnose::Profile& profile, const job::diagnose::Analysis& analysis);
Record leak_fields(const job::diagnose::Profile& profile, const job::diagnose::Analysis& analysis,
                   const Reading<Seconds>& until_full);
Record memory_fields(const job::diagnose::Profile& profile, int device_index, const job::diagnose::Analysis& analysis,
                     const SnapshotDetail& detail);

}  // namespace gpuinfo::cli
