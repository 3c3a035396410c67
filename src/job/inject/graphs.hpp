#pragma once

#include <utility>
#include <vector>

#include <cuda.h>

// A graph's allocation and free nodes do nothing when they are captured or added, and take effect at each launch.
namespace gpuinfo::job::inject {

std::vector<std::pair<CUgraphNode, CUgraphNodeType>> nodes_of(CUgraph graph);

void note_instantiation(CUgraphExec executable, CUgraph graph);
bool graph_fits_on_card(CUgraphExec executable);
void note_launch(CUgraphExec executable, CUresult result);
void forget_graph(CUgraphExec executable);

}  // namespace gpuinfo::job::inject
