#pragma once

#include <string>
#include <vector>

#include "node/survey.hpp"

// How the GPUs are connected to each other and to the CPUs.
namespace gpuinfo::node {

class NvmlDevice;

// From the nearest to the farthest.
enum class PciePath : std::uint8_t { one_switch, several_switches, host_bridge, numa_node, system };

// The names that nvidia-smi uses: PIX, PXB, PHB, NODE or SYS.
std::string name_of(PciePath path);

struct Connection {
  Reading<unsigned> nvlinks{};
  bool through_switch = false;
  Reading<PciePath> pcie_path{};

  [[nodiscard]] bool uses_nvlink() const { return nvlinks && *nvlinks > 0; }
  // "NV18", or the name of the PCIe path.
  [[nodiscard]] Reading<std::string> name() const;
};

struct GpuTopology {
  Reading<std::string> cpu_affinity{};  // "0-15,32-47"
  Reading<std::string> numa_affinity{};
  Reading<unsigned> own_numa_node{};      // only if the GPU's memory is itself a NUMA node
  std::vector<Connection> connections{};  // one for each GPU; the entry for this GPU itself is not read
};

// Runs in a worker. The answer has a row and a column for each device.
std::vector<std::vector<Connection>> read_connections(const std::vector<Reading<NvmlDevice>>& devices);

struct Topology {
  std::vector<GpuTopology> gpus;  // in the order of Node::gpus
  std::optional<Problem> problem;
};

Topology read_topology(const Node& node, const Scope& scope);

}  // namespace gpuinfo::node
