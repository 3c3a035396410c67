#pragma once

#include <optional>
#include <vector>

#include "node/gpu.hpp"
#include "node/host/host.hpp"
#include "node/host/pci_bus.hpp"

namespace gpuinfo::node {

// A GPU all of whose NVML readings are missing for this reason.
Gpu unread_gpu(const Unknown& why);

// Fills in the values that NVML lacks from CUDA's properties, and an integrated GPU's memory from the host's.
void fill_gaps(Gpu& gpu, const DeviceProperties& device, const std::optional<HostMemory>& host_memory);

// Matches each CUDA device to its NVML GPU by UUID or PCI address, never by position, and calls fill_gaps.
void join_cuda_devices(Node& node, const std::vector<CudaDevice>& devices,
                       const std::optional<HostMemory>& host_memory);

// NVML gives no PCI address for a lost GPU. This assigns it the address on the bus that no other GPU has.
void locate_lost_gpus(Node& node, const std::vector<PciGpu>& on_bus);

}  // namespace gpuinfo::node
