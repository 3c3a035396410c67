#pragma once

#include <string>
#include <vector>

#include "core/reading.hpp"
#include "gpuinfo/ids.hpp"
#include "node/host/host.hpp"

namespace gpuinfo::node {

struct PciGpu {
  PciAddress address;
  std::string driver;  // empty if none is bound
};

// NVIDIA's display and 3D controllers, by rising address. Unknown where sysfs shows no PCI bus.
Reading<std::vector<PciGpu>> read_pci_gpus(const Host& host);

Reading<int> read_numa_node(const Host& host, const PciAddress& address);

// The CPUs of the GPU's NUMA node, as "0-15,32-47".
Reading<std::string> read_local_cpus(const Host& host, const PciAddress& address);

// The lanes of the port that the GPU is plugged into.
Reading<unsigned> read_slot_width(const Host& host, const PciAddress& address);

// Whether an IOMMU translates the GPU's addresses, as opposed to passing them through or being off.
Reading<bool> read_iommu_translates(const Host& host, const PciAddress& address);

}  // namespace gpuinfo::node
