#pragma once

#include <vector>

#include "diagnostics/doctor/doctor.hpp"
#include "report/report.hpp"

namespace gpuinfo::cli {

// Adds the layers' checks, and makes the first broken one the report's error. The targets are the GPUs that CUDA was
// tried on, each with its problem.
void add_diagnosis(Report& report, const Scope& scope, doctor::Trial trial, const std::vector<Gpu>& targets);

}  // namespace gpuinfo::cli
