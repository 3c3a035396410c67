#pragma once

#include "cli/report_types.hpp"
#include "diagnostics/burn/burn.hpp"
#include "node/gpu.hpp"

namespace gpuinfo::cli {

Record burn_fields(const burn::Result& result);

// One line of progress.
std::string burn_progress_text(const burn::Result& result);

void list_units(Report& report);

Record burn_summary_row(const node::Gpu& gpu, const burn::Result& result);

}  // namespace gpuinfo::cli
