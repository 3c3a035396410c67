#pragma once

#include <map>
#include <optional>

#include "node/sampling/sampler.hpp"
#include "node/survey.hpp"

namespace gpuinfo::node {

// Reads the selected GPUs' memory and processes round after round, with one sampler for each GPU.
class MemoryWatch {
 public:
  explicit MemoryWatch(const Scope& scope, const Topics& topics = {.memory = true, .processes = true})
      : scope_{scope}, topics_{topics}, supervisor_{scope.deadlines} {}

  // Each round has the whole of --timeout. Throws as `survey` does.
  const Node& next_round();

 private:
  void update(Gpu& gpu, const Sampler& sampler) const;

  const Scope& scope_;
  Topics topics_;
  std::optional<Node> node_;
  process::Supervisor supervisor_;
  std::map<NvmlIndex, Sampler> samplers_;
};

}  // namespace gpuinfo::node
