#pragma once

#include "job/diagnose/analysis.hpp"
#include "report/record.hpp"

namespace gpuinfo::cli {

struct SnapshotDetail {
  std::uint64_t top = 10;
  bool verbose = false;  // if set, JSON also has each site's stack
  snapshot::Resolution resolution{};
};

// "parameters_bytes" and "Parameters". The key is made from the label, so changing a label changes the JSON.
std::string key_of(snapshot::Role role);
std::string label_of(snapshot::Role role);

// One device's section: failures, roles and sites first, and then the allocator's figures.
Record snapshot_fields(const snapshot::Profile& profile, int device_index, const snapshot::Analysis& analysis,
                       const SnapshotDetail& detail);

}  // namespace gpuinfo::cli
