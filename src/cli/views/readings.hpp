#pragma once

#include "node/gpu.hpp"
#include "report/record.hpp"

// NVML's readings, under the same keys in every command that has them.
namespace gpuinfo::cli {

Record memory_fields(const MemoryUse& memory);
Record power_fields(const PowerAndCooling& power);
Record ecc_fields(const Ecc& ecc);
Record link_fields(const PcieLink& link);

}  // namespace gpuinfo::cli
