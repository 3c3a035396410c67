#pragma once

#include "node/topology.hpp"
#include "report/report.hpp"

namespace gpuinfo::cli {

// Gives each of the report's devices its `topology`, and shows the matrix in place of the overview.
void add_topology(Report& report, const Node& node, const Topology& topology);

}  // namespace gpuinfo::cli
