#pragma once

#include <functional>

#include "node/gpu.hpp"
#include "node/host/host.hpp"

namespace gpuinfo::node {
class NvmlDevice;

// NVML calls take up to milliseconds each, so a command asks only for what it shows. The identity is always read.
struct Topics {
  bool nameplate = false;  // the serial number and the VBIOS, for the heading of a report
  bool memory = false;
  bool load = false;
  bool processes = false;
  bool holders = true;  // with the processes: search /proc for the owners of unattributed memory
  bool slowdowns = false;
  bool placement = false;
  bool modes = false;
  bool details = false;
  bool counters = false;  // the counters that a load is judged by, and the compute mode
  bool faults = false;    // only the few counters that show a fault at a glance, for `info`
  bool health = false;
  bool inforom = false;
  bool fabric = false;
  bool cuda = false;  // CUDA's numbering and properties, which cost a cuInit but no context
};

// Runs in a worker. Publishes the GPU after each topic, so that a later hang loses nothing.
void read_gpu(const NvmlDevice& device, NvmlIndex index, const Topics& topics, const Host& host,
              const std::function<void(const Gpu&)>& publish);

}  // namespace gpuinfo::node
