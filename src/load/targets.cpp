#include "load/targets.hpp"

#include <algorithm>
#include <cstdlib>

#include <fmt/format.h>

#include "core/remedies.hpp"
#include "node/visibility.hpp"

namespace gpuinfo::load {
namespace {

// CUDA lists neither a lost GPU nor a hidden one. If CUDA_VISIBLE_DEVICES has more entries than CUDA lists GPUs, one of
// the entries may name the lost GPU.
bool mask_may_name_lost_gpus(const node::Node& node, const std::string& mask) {
  const auto all = node::all_with_instances(node.gpus);
  return std::cmp_greater(node::entry_count(mask),
                          std::ranges::count_if(all, [](const node::Gpu* gpu) { return bool{gpu->cuda}; }));
}

std::vector<node::Gpu> visible_targets(const node::Node& node, const node::Selection& selection,
                                       const node::VisibilityMask& mask) {
  std::vector<node::Gpu> targets;
  for (const auto& gpu : node.gpus) {
    const auto before = targets.size();
    if (gpu.problem && gpu.problem->kind != ErrorKind::unavailable) {
      if (!mask || gpu.cuda || !selection.is_all() || mask_may_name_lost_gpus(node, *mask)) targets.push_back(gpu);
      continue;
    }
    for (const auto* each : node::with_instances(gpu)) {
      // Beside a GPU in MIG mode, CUDA leaves out the other GPUs. Unless the user has set CUDA_VISIBLE_DEVICES, a
      // worker can still reach them by UUID.
      if (each->cuda || (!mask && each->instances.empty())) targets.push_back(*each);
    }
    if (targets.size() == before && !selection.is_all() && !node.cuda_problem) {
      const auto& named = gpu.instances.empty() ? gpu : gpu.instances.front();
      throw UsageError{
          fmt::format("{} is hidden from CUDA.", node::label_of(named)), named.cuda.reason() + ".",
          fmt::format("Choose a visible GPU (gpuinfo devices lists them), or change {}.", node::visibility_variable)};
    }
  }
  return targets;
}

std::optional<Problem> obstacle(const node::Gpu& gpu) {
  if (gpu.problem) return gpu.problem;
  if (!gpu.id.uuid)
    return Problem{ErrorKind::unavailable, "The GPU's UUID cannot be read.", gpu.id.uuid.reason() + "."};
  if (gpu.id.mig_enabled.is(true) && !gpu.id.is_mig_instance) {
    return Problem{ErrorKind::unavailable, "The GPU is in MIG mode and has no instance to run on.", "",
                   remedies::or_tell_provider("As root, create a MIG instance (nvidia-smi mig) or turn MIG off.")};
  }
  return std::nullopt;
}

}  // namespace

node::Topics with_load_topics(node::Topics topics) {
  topics.memory = topics.processes = true;
  topics.cuda = topics.cuda || node::visibility_mask().has_value();
  return topics;
}

node::Node choose_targets(node::Node node, const node::Selection& selection) {
  node.gpus = visible_targets(node, selection, node::visibility_mask());
  if (node.gpus.empty()) throw_problem(node.cuda_problem.value_or(Problem{ErrorKind::no_device, "CUDA sees no GPU."}));
  for (auto& gpu : node.gpus) gpu.problem = obstacle(gpu);
  return node;
}

node::Node find_targets(const node::Scope& scope) {
  return choose_targets(node::survey(scope, with_load_topics({})), scope.selection);
}

}  // namespace gpuinfo::load
