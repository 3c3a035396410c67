#pragma once

#include "cli/report_types.hpp"
#include "diagnostics/check/judge.hpp"

namespace gpuinfo::cli {

Record counter_fields(const node::Gpu& gpu);

Record load_fields(const load::GpuRun<check::LoadResult>& run, const check::Options& options);

Record summary_row(const check::GpuVerdict& verdict);

}  // namespace gpuinfo::cli
