#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/check.hpp"
#include "core/quantities.hpp"
#include "node/gpu.hpp"

namespace gpuinfo::device_order {

enum class SortKey : std::uint8_t { index, cuda, rank, pci, free };

// A GPU that lacks the key comes last, and equals keep their order.
void sort_gpus(std::vector<node::Gpu>& gpus, SortKey key);

struct PickRequest {
  std::uint64_t count = 1;
  std::optional<SizeOrShare> min_free{};
  SortKey key = SortKey::rank;
};

struct Pick {
  std::vector<std::string> uuids;  // as many as were wanted, or none
  Check check;
};

// The best GPUs and MIG instances that a job could use now. A GPU whose state could not be read is never picked.
Pick pick_gpus(const std::vector<node::Gpu>& gpus, const PickRequest& request);

// Whether nvidia-smi, CUDA and speed put the visible GPUs in the same order.
Check check_device_order(const std::vector<node::Gpu>& gpus);

}  // namespace gpuinfo::device_order
