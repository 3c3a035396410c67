#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/check.hpp"
#include "core/quantities.hpp"
#include "diagnostics/host/pci_bus.hpp"
#include "diagnostics/node/gpu.hpp"

namespace gpuinfo {

enum class SortKey : std::uint8_t { index, cuda, rank, pci, free };

// A GPU that lacks the key comes last, and equals keep their order.
void sort_gpus(std::vector<Gpu>& gpus, SortKey key);

// The GPUs and MIG instances that a job could use now, the best first.
std::vector<Gpu> usable_gpus(const std::vector<Gpu>& gpus, const std::optional<SizeOrShare>& min_free, SortKey key);

// Whether nvidia-smi, CUDA and speed put the visible GPUs in the same order.
Check check_device_order(const std::vector<Gpu>& gpus);

struct GpuCounts {
  std::size_t in_driver = 0;
  Reading<std::vector<PciGpu>> on_bus{};
  bool in_container = false;  // which sees the whole bus, but may have been given only some of its GPUs
  std::optional<std::uint64_t> expected{};
};

// A GPU can leave the driver's list without any error being logged.
Check check_gpu_count(const GpuCounts& counts);

}  // namespace gpuinfo
