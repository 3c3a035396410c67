#pragma once

#include "cli/report_types.hpp"
#include "diagnostics/burn/burn.hpp"

namespace gpuinfo::cli {

Record burn_fields(const burn::Result& result);

// One line of progress.
std::string burn_progress_text(const burn::Result& result);

}  // namespace gpuinfo::cli
