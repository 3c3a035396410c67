#include "node/sampling/memory_watch.hpp"

#include <algorithm>

#include "node/join.hpp"

namespace gpuinfo::node {

const Node& MemoryWatch::next_round() {
  if (!node_) {
    auto topics = plan_.topics;
    topics.faults = topics.faults || plan_.hears_xids;
    return node_.emplace(survey(scope_, topics));
  }

  supervisor_.restart_clock();
  // A GPU that was lost or hung gets a new sampler, since it may have recovered.
  std::erase_if(samplers_, [](const auto& each) { return each.second.ended(); });
  for (const auto& gpu : node_->gpus) {
    if (node_->nvml_problem || !gpu.id.index || gpu.withheld) continue;
    const auto [sampler, is_new] = samplers_.try_emplace(*gpu.id.index, supervisor_, *gpu.id.index, plan_, scope_.host);
    if (!is_new) sampler->second.request_reading();
  }
  supervisor_.run_until(
      [&] { return std::ranges::all_of(samplers_, [](const auto& each) { return each.second.settled(); }); });

  for (auto& gpu : node_->gpus) {
    if (gpu.id.index && samplers_.contains(*gpu.id.index)) update(gpu, samplers_.at(*gpu.id.index));
    for (auto* each : with_instances(gpu)) {
      if (each->cuda) fill_gaps(*each, each->cuda->properties, read_host_memory(scope_.host));
    }
  }
  return *node_;
}

std::map<NvmlIndex, HeardXids> MemoryWatch::xids() const {
  std::map<NvmlIndex, HeardXids> all;
  for (const auto& [index, sampler] : samplers_) {
    auto& heard = all[index] = sampler.telemetry().xids();
    if (!sampler.answered()) widen(heard.gap, Unknown{"the GPU did not answer", true});
  }
  return all;
}

void MemoryWatch::update(Gpu& gpu, const Sampler& sampler) const {
  auto now = sampler.reading();
  if (!sampler.answered()) now.problem = sampler.problem();
  // Keep the identity from the first round, which may have come from CUDA or the PCI bus and not from NVML.
  if (gpu.id.uuid || now.problem) now.id = gpu.id;
  now.cuda = gpu.cuda;
  if (now.problem) {
    now.instances.clear();
    for (const auto& instance : gpu.instances) now.instances.push_back({instance.id});
  }
  if (!scope_.selection.is_all()) {
    std::erase_if(now.instances, [&](const Gpu& instance) {
      return std::ranges::none_of(
          gpu.instances, [&](const Gpu& chosen) { return chosen.id.uuid && instance.id.uuid.is(*chosen.id.uuid); });
    });
  }
  gpu = std::move(now);
}

}  // namespace gpuinfo::node
