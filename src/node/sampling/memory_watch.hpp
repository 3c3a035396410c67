#pragma once

#include <map>
#include <optional>

#include "node/sampling/sampler.hpp"
#include "node/survey.hpp"

namespace gpuinfo::node {

// Reads the selected GPUs' memory and processes round after round, with one sampler for each GPU.
class MemoryWatch {
 public:
  explicit MemoryWatch(const Scope& scope, const SamplerPlan& plan = {{.memory = true, .processes = true}})
      : scope_{scope}, plan_{plan}, supervisor_{scope.deadlines} {}

  // Each round has the whole of --timeout. Throws as `survey` does.
  // If the plan hears Xids, the first round also has the counters of faults.
  const Node& next_round();

  // For each GPU that was listened to in the last round, the Xids since its sampler started.
  [[nodiscard]] std::map<NvmlIndex, HeardXids> xids() const;

 private:
  void update(Gpu& gpu, const Sampler& sampler) const;

  const Scope& scope_;
  SamplerPlan plan_;
  std::optional<Node> node_;
  process::Supervisor supervisor_;
  std::map<NvmlIndex, Sampler> samplers_;
};

}  // namespace gpuinfo::node
