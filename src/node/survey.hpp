#pragma once

#include "node/gpu.hpp"
#include "node/host/host.hpp"
#include "node/nvml/read_gpu.hpp"
#include "node/selection.hpp"
#include "process/supervisor.hpp"

namespace gpuinfo::node {

// Which GPUs of which machine, and how long to wait for them.
struct Scope {
  Selection selection;
  process::Deadlines deadlines;
  Host host;
  bool reads_nameplates = false;  // adds Topics::nameplate to every survey
};

// Reads the selected GPUs side by side, each in a worker of its own, and creates no context. A GPU that is lost or
// hangs comes back with its problem. Throws where there is no driver or no GPU, or the selection is bad.
Node survey(const Scope& scope, const Topics& topics);

}  // namespace gpuinfo::node
