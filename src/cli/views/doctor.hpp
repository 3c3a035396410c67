#pragma once

#include "diagnostics/doctor/doctor.hpp"
#include "report/record.hpp"

namespace gpuinfo::cli {

Record stack_fields(const doctor::Facts& facts);

}  // namespace gpuinfo::cli
