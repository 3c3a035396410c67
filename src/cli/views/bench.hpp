#pragma once

#include <vector>

#include "cli/report_types.hpp"
#include "diagnostics/bench/bench.hpp"

namespace gpuinfo::cli {

// The `benchmarks` table, the curves of --sweep, and the PCIe link under load.
Record benchmark_fields(const bench::Result& result);

void list_benchmarks(Report& report);

}  // namespace gpuinfo::cli
