#pragma once

#include "cli/report_types.hpp"
#include "node/gpu.hpp"

// NVML's readings, under the same keys in every command that has them.
namespace gpuinfo::cli {

Record memory_fields(const node::MemoryUse& memory);
Record power_fields(const node::PowerAndCooling& power);
Record ecc_fields(const node::Ecc& ecc);
Record link_fields(const node::PcieLink& link);

}  // namespace gpuinfo::cli
