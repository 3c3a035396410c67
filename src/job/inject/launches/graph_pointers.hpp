#pragma once

#include "job/inject/launches/kernels.hpp"

// A CUDA graph keeps the addresses that its nodes were given. gpuinfo is told of them and of each replay, and knows
// from the other events whether one has been freed in between.
namespace gpuinfo::job::inject {

struct GraphContents {
  KernelName* likeliest_kernel = nullptr;  // to crash
  std::vector<ArgumentPointer> pointers{};
};

void note_graph_pointers(CUgraphExec executable, CUgraph graph);

// Also for a graph whose nodes are being changed one by one, since that is mostly to give them other addresses.
void forget_graph_pointers(CUgraphExec executable);

std::shared_ptr<const GraphContents> contents_of(CUgraphExec executable);
void tell_of_replay(CUgraphExec executable);

// Whether an array's free has to have its stack, which doubles the cost of watching it.
bool wants_stacks_of_frees();

}  // namespace gpuinfo::job::inject
