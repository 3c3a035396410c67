#pragma once

#include <optional>
#include <string>

#include "node/gpu.hpp"

// Explains CUDA_VISIBLE_DEVICES. The driver alone decides which GPUs are visible; this code only says why.
namespace gpuinfo::node {

inline constexpr const char* visibility_variable = "CUDA_VISIBLE_DEVICES";

// The variable's value, or nothing where it is unset.
using VisibilityMask = std::optional<std::string>;
VisibilityMask visibility_mask();

std::size_t entry_count(const std::string& mask);

// Why CUDA does not list one GPU of the node.
std::string explain_hidden(const Gpu& gpu, const Node& node, const VisibilityMask& mask);

// Why CUDA lists no GPU at all, although NVML lists some.
Problem explain_all_hidden(const Node& node, const VisibilityMask& mask);

// Sets Gpu::withheld.
void mark_withheld_gpus(Node& node, const VisibilityMask& mask);

}  // namespace gpuinfo::node
