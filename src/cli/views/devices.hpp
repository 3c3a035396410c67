#pragma once

#include "cli/report_types.hpp"
#include "node/gpu.hpp"

// How nvidia-smi, CUDA and Linux number a GPU.
namespace gpuinfo::cli {

Record numbering_row(const node::Gpu& gpu);

Record numbering_fields(const node::Gpu& gpu, const node::Node& node);

}  // namespace gpuinfo::cli
