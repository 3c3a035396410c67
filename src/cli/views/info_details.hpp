#pragma once

#include "cli/report_types.hpp"
#include "node/gpu.hpp"

// What `info -v` adds.
namespace gpuinfo::cli {

Record hardware_details(const node::Gpu& gpu);
Record cuda_details(const node::Gpu& gpu);

}  // namespace gpuinfo::cli
