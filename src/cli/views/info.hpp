#pragma once

#include "cli/report_types.hpp"
#include "node/gpu.hpp"

namespace gpuinfo::cli {

Record info_row(const node::Gpu& gpu);

Record state_fields(const node::Gpu& gpu, Detail detail);

}  // namespace gpuinfo::cli
