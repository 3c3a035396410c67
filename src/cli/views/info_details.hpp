#pragma once

#include "node/gpu.hpp"
#include "report/record.hpp"

// What `info -v` adds.
namespace gpuinfo::cli {

Record hardware_details(const Gpu& gpu);
Record cuda_details(const Gpu& gpu);

}  // namespace gpuinfo::cli
