#pragma once

#include "diagnostics/node/gpu.hpp"
#include "report/record.hpp"

// What `info -v` adds.
namespace gpuinfo::cli {

Record hardware_details(const Gpu& gpu);
Record cuda_details(const Gpu& gpu);

Record power_fields(const PowerAndCooling& power);
Record ecc_fields(const Ecc& ecc);
Record link_fields(const PcieLink& link);

}  // namespace gpuinfo::cli
