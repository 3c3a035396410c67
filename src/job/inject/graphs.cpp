#include "job/inject/graphs.hpp"

#include <algorithm>
#include <map>
#include <mutex>

#include "job/inject/blocks.hpp"
#include "job/inject/driver.hpp"
#include "job/inject/policies/card.hpp"

namespace gpuinfo::job::inject {
namespace {

struct MemoryNode {
  CUdeviceptr address;
  Request request{};  // zero bytes for a free node
};

using MemoryNodes = std::vector<MemoryNode>;

struct Graphs {
  std::mutex lock;
  std::map<CUgraphExec, std::shared_ptr<const MemoryNodes>> with_memory_nodes;
};

std::atomic<bool> any_graph_allocates{false};

Graphs& graphs() {
  static auto& never_destroyed = *new Graphs;
  return never_destroyed;
}

// Relies on the driver listing nodes in the order in which they were added, which respects their dependencies.
MemoryNodes memory_nodes_of(CUgraph graph) {
  MemoryNodes found;
  for (const auto& [node, type] : nodes_of(graph)) {
    if (CUdeviceptr address = 0; type == CU_GRAPH_NODE_TYPE_MEM_FREE && query::node_free(node, &address))
      found.push_back({address});
    if (CUDA_MEM_ALLOC_NODE_PARAMS allocation{}; type == CU_GRAPH_NODE_TYPE_MEM_ALLOC &&
                                                 query::node_allocation(node, &allocation) &&
                                                 allocation.poolProps.location.type == CU_MEM_LOCATION_TYPE_DEVICE)
      found.push_back({allocation.dptr, {allocation.bytesize, allocation.poolProps.location.id}});
  }
  return found;
}

// Null if the graph has none.
std::shared_ptr<const MemoryNodes> memory_nodes_in(CUgraphExec executable) {
  if (!any_graph_allocates) return nullptr;
  const std::scoped_lock guard{graphs().lock};
  const auto known = graphs().with_memory_nodes.find(executable);
  return known != graphs().with_memory_nodes.end() ? known->second : nullptr;
}

}  // namespace

std::vector<std::pair<CUgraphNode, CUgraphNodeType>> nodes_of(CUgraph graph) {
  std::size_t count = 0;
  if (!query::graph_nodes(graph, nullptr, &count) || count == 0) return {};
  std::vector<CUgraphNode> nodes(count);
  query::graph_nodes(graph, nodes.data(), &count);
  std::vector<std::pair<CUgraphNode, CUgraphNodeType>> typed;
  for (auto* node : nodes) {
    if (CUgraphNodeType type{}; query::node_type(node, &type)) typed.emplace_back(node, type);
  }
  return typed;
}

void note_instantiation(CUgraphExec executable, CUgraph graph) {
  auto nodes = memory_nodes_of(graph);
  forget_graph(executable);
  if (nodes.empty()) return;
  any_graph_allocates = true;
  const std::scoped_lock guard{graphs().lock};
  graphs().with_memory_nodes[executable] = std::make_shared<const MemoryNodes>(std::move(nodes));
}

bool graph_fits_on_card(CUgraphExec executable) {
  const auto nodes = keeps_ledger() ? memory_nodes_in(executable) : nullptr;
  if (!nodes) return true;
  std::map<CUdeviceptr, Request> live;
  for (const auto& [address, request] : *nodes) {
    live.erase(address);
    // What an earlier launch left at this address is freed by this one.
    if (request.bytes == 0 || has_block({BlockName::Kind::address, address})) continue;
    live[address] = request;
    if (fits_on_card(live[address])) continue;
    note_refusal(live[address], std::nullopt);
    return false;
  }
  return true;
}

void note_launch(CUgraphExec executable, CUresult result) {
  const auto nodes = memory_nodes_in(executable);
  if (!nodes) return;
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    const auto bytes_of = [](const MemoryNode& node) { return node.request.bytes; };
    note_refusal(std::ranges::max(*nodes, {}, bytes_of).request, std::nullopt);
  }
  if (result != CUDA_SUCCESS) return;
  for (auto [address, request] : *nodes) {
    take_block({BlockName::Kind::address, address});
    book_after_the_fact(request);
    note_allocation({BlockName::Kind::address, address}, request);
  }
}

void forget_graph(CUgraphExec executable) {
  if (!any_graph_allocates) return;
  const std::scoped_lock guard{graphs().lock};
  graphs().with_memory_nodes.erase(executable);
}

}  // namespace gpuinfo::job::inject
