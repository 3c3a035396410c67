#pragma once

#include <vector>

#include "diagnostics/bench/peer.hpp"
#include "report/report.hpp"

namespace gpuinfo::cli {

// The `benchmarks` table, the curves, and the link.
Record benchmark_fields(const bench::Result& result, bool verbose);

void add_peer_matrix(Report& report, const bench::PeerMatrix& matrix, const std::vector<Gpu>& gpus,
                     const std::vector<bench::Requirement>& requirements);

}  // namespace gpuinfo::cli
