#pragma once

#include <vector>

#include "diagnostics/bench/bench.hpp"
#include "report/report.hpp"

namespace gpuinfo::cli {

// The `benchmarks` table, the curves of --sweep, and the PCIe link under load.
Record benchmark_fields(const bench::Result& result);

}  // namespace gpuinfo::cli
