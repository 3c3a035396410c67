#pragma once

#include <vector>

#include "diagnostics/bench/bench.hpp"
#include "report/report.hpp"

namespace gpuinfo::cli {

// The `benchmarks` table, the curves, and the link.
Record benchmark_fields(const bench::Result& result, bool verbose);

// Measures copies between those of the GPUs that are whole and sound, and adds the matrix and its checks.
void add_peer_matrix(Report& report, const Scope& scope, std::vector<Gpu> gpus, const bench::Options& options,
                     const std::vector<bench::Requirement>& requirements);

}  // namespace gpuinfo::cli
