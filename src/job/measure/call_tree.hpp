#pragma once

#include "job/model/sites.hpp"

// The live memory by the calls that allocated it, for a flame graph.
namespace gpuinfo::job::measure {

struct CallNode {
  model::SiteId frame = 0;
  std::uint32_t depth = 0;
  std::uint64_t bytes = 0;  // including its callees
};

using BytesByStack = std::map<model::StackId, std::uint64_t>;
BytesByStack live_bytes_by_stack(const model::History& history, model::Moment moment);

// In depth-first order, the largest callee first. Only the largest nodes are kept; their sizes stay exact.
std::vector<CallNode> call_tree_of(const model::Recording& recording, const BytesByStack& live, std::size_t most_nodes);

}  // namespace gpuinfo::job::measure
