#pragma once

#include "cli/report_types.hpp"
#include "diagnostics/kernel/run.hpp"

namespace gpuinfo::cli {

void add_log(Report& report, const std::string& log);

Record kernel_fields(const kernel::Result& result, const kernel::Options& options);

}  // namespace gpuinfo::cli
