#pragma once

#include "job/model/crash.hpp"
#include "node/gpu.hpp"
#include "node/sampling/telemetry.hpp"

namespace gpuinfo::job::record {

// Follows what one GPU reports of its own faults during a job.
class FaultWatch {
 public:
  // `heard` is null in a round that did not listen. `end` is the time at which the round was received.
  void add_round(const node::Gpu& gpu, const node::HeardXids* heard, Seconds end);

  [[nodiscard]] const model::GpuFaults& faults() const { return faults_; }

 private:
  model::GpuFaults faults_;
  std::map<unsigned, std::uint64_t> xid_counts_;
  std::optional<std::uint64_t> first_uncorrected_errors_;
};

}  // namespace gpuinfo::job::record
