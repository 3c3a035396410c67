#pragma once

#include "cli/report_types.hpp"
#include "node/topology.hpp"

namespace gpuinfo::cli {

// Gives each of the report's devices its `topology`, and shows the matrix in place of the overview.
void add_topology(Report& report, const node::Node& node, const node::Topology& topology);

}  // namespace gpuinfo::cli
