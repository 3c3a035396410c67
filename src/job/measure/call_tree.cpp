#include "job/measure/call_tree.hpp"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "core/cancellation.hpp"

namespace gpuinfo::job::measure {
namespace {

constexpr std::size_t deepest_call = 96;

// The frames worth showing, the outermost first. The interpreter's C++ frames and nn.Module's call wrappers are left
// out, since they would bury the user's own lines.
std::vector<model::SiteId> telling_frames(const model::Recording& recording, const std::vector<model::Origin>& origins,
                                          model::StackId stack) {
  const auto& frames = recording.stacks[stack];
  const bool has_python =
      std::ranges::any_of(frames, [&](std::uint32_t frame) { return origins[frame] >= model::Origin::autograd_node; });
  std::vector<model::SiteId> path;
  for (const auto frame : std::views::reverse(frames)) {
    const bool is_telling = origins[frame] >= (has_python ? model::Origin::user_native : model::Origin::unnamed_native);
    if (is_telling && !recording.frames[frame].function.ends_with("_call_impl")) path.push_back(frame + 1);
  }
  // Shorten a very deep stack by dropping its middle, which says least.
  if (path.size() > deepest_call) path.erase(path.begin() + (deepest_call / 2), path.end() - (deepest_call / 2));
  if (path.empty()) path.push_back(0);
  return path;
}

}  // namespace

BytesByStack live_bytes_by_stack(const model::History& history, model::Moment moment) {
  BytesByStack live;
  for (const auto& allocation : history.allocations) {
    cancellation_point(model::analysing);
    if (allocation.alive_at(moment)) live[allocation.stack] += allocation.bytes;
  }
  return live;
}

std::vector<CallNode> call_tree_of(const model::Recording& recording, const BytesByStack& live,
                                   std::size_t most_nodes) {
  struct Node {
    CallNode call;
    std::size_t parent;
    std::vector<std::size_t> kept_children{};
  };
  std::vector<model::Origin> origins(recording.frames.size());
  std::ranges::transform(recording.frames, origins.begin(), model::origin_of);
  std::vector<Node> nodes{{{}, 0}};
  std::map<std::pair<std::size_t, model::SiteId>, std::size_t> children;
  for (const auto& [stack, bytes] : live) {
    cancellation_point(model::analysing);
    std::size_t node = 0;
    for (std::uint32_t depth = 0; const auto frame : telling_frames(recording, origins, stack)) {
      const auto [child, is_new] = children.try_emplace({node, frame}, nodes.size());
      if (is_new) nodes.push_back({{frame, depth}, node});
      node = child->second;
      nodes[node].call.bytes += bytes;
      ++depth;
    }
  }

  // A caller is at least as large as its callee and was added earlier, so the stable sort never keeps a node without
  // its parent.
  std::vector<std::size_t> by_size(nodes.size() - 1);
  std::iota(by_size.begin(), by_size.end(), 1);
  std::ranges::stable_sort(by_size, std::greater{}, [&](std::size_t node) { return nodes[node].call.bytes; });
  by_size.resize(std::min(by_size.size(), most_nodes));
  for (const auto node : by_size) nodes[nodes[node].parent].kept_children.push_back(node);

  std::vector<CallNode> tree;
  for (std::vector<std::size_t> pending{0}; !pending.empty();) {
    const auto node = pending.back();
    pending.pop_back();
    if (node != 0) tree.push_back(nodes[node].call);
    pending.insert(pending.end(), nodes[node].kept_children.rbegin(), nodes[node].kept_children.rend());
  }
  return tree;
}

}  // namespace gpuinfo::job::measure
