#pragma once

#include "cli/report_types.hpp"
#include "diagnostics/doctor/doctor.hpp"

namespace gpuinfo::cli {

Record stack_fields(const doctor::Facts& facts);

}  // namespace gpuinfo::cli
