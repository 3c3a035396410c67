#include "diagnostics/device_order/device_order.hpp"

#include <algorithm>
#include <limits>
#include <span>

#include <fmt/format.h>

#include "core/checks/others.hpp"
#include "core/text.hpp"
#include "health/rules.hpp"
#include "node/ledger.hpp"

namespace gpuinfo::device_order {
namespace {

constexpr auto last = std::numeric_limits<std::uint64_t>::max();

std::uint64_t sort_value(const node::Gpu& gpu, SortKey key) {
  switch (key) {
    case SortKey::index: return gpu.id.index ? static_cast<std::uint64_t>(*gpu.id.index) : last;
    case SortKey::cuda: return gpu.cuda ? static_cast<std::uint64_t>(gpu.cuda->ordinal) : last;
    case SortKey::rank: return gpu.cuda ? static_cast<std::uint64_t>(gpu.cuda->rank) : last;
    case SortKey::free: return last - gpu.memory.free_bytes.value_or(0);
    case SortKey::pci: break;
  }
  if (!gpu.id.pci_address) return last;
  const auto [domain, bus, device, function] = *gpu.id.pci_address;
  return (std::uint64_t{domain} << 16U) | (bus << 8U) | (device << 3U) | function;
}

// `pass` if a job could use the GPU now, `fail` if not, and `incomplete` if its state could not be read.
CheckStatus fitness_of(const node::Gpu& gpu, const std::vector<Check>& counters_of_card, const PickRequest& request) {
  if (gpu.problem)
    return gpu.problem->blames_gpu() || gpu.problem->kind == ErrorKind::unavailable ? CheckStatus::fail
                                                                                    : CheckStatus::incomplete;
  if (!gpu.cuda || gpu.modes.compute.is(node::ComputeMode::prohibited)) return CheckStatus::fail;
  auto worst = gpu.modes.compute.failed() && !gpu.id.is_mig_instance ? CheckStatus::incomplete : CheckStatus::pass;
  if (gpu.modes.compute.is(node::ComputeMode::exclusive)) {
    if (node::runs_a_job(gpu)) return CheckStatus::fail;
    if (gpu.processes.failed()) worst = CheckStatus::incomplete;
  }
  if (request.min_free) worst = std::max(worst, node::check_free_memory(gpu.memory, *request.min_free).status);
  for (const auto& check : counters_of_card) {
    if (check.status > CheckStatus::warn) worst = std::max(worst, check.status);
  }
  return worst;
}

// nvidia-smi's indices of the visible GPUs, in the given order.
std::string indices_by(std::vector<node::Gpu> gpus, SortKey key) {
  sort_gpus(gpus, key);
  std::vector<std::string> indices;
  for (const auto& gpu : gpus) {
    if (gpu.cuda && gpu.id.index) indices.push_back(std::to_string(number(*gpu.id.index)));
  }
  return join(indices, ",");
}

}  // namespace

void sort_gpus(std::vector<node::Gpu>& gpus, SortKey key) {
  const auto best_value = [key](const node::Gpu& gpu) {
    auto best = last;
    for (const auto* each : node::with_instances(gpu)) best = std::min(best, sort_value(*each, key));
    return best;
  };
  std::ranges::stable_sort(gpus, {}, best_value);
}

Pick pick_gpus(const std::vector<node::Gpu>& gpus, const PickRequest& request) {
  std::vector<node::Gpu> usable;
  std::uint64_t unread = 0;
  for (const auto& card : gpus) {
    auto counters = health::check_counters(card, {});
    counters.push_back(health::check_fabric(card, {}));
    if (card.problem) counters.clear();
    for (const auto* gpu : node::with_instances(card)) {
      const auto fitness = fitness_of(*gpu, counters, request);
      if (fitness == CheckStatus::pass) usable.push_back(*gpu);
      if (fitness == CheckStatus::incomplete) ++unread;
    }
  }
  sort_gpus(usable, request.key);

  auto message = fmt::format("{} can be used{}, and {} {} wanted.", format_count(usable.size(), "GPU"),
                             request.min_free ? " with that much memory free" : "", request.count,
                             request.count == 1 ? "is" : "are");
  if (unread > 0) message += fmt::format(" The state of {} could not be read.", format_count(unread, "more GPU"));
  if (usable.size() < request.count) {
    return {{},
            {checks::devices_pick, usable.size() + unread < request.count ? CheckStatus::fail : CheckStatus::incomplete,
             message, "See why with gpuinfo devices, gpuinfo memstat and gpuinfo check --level passive."}};
  }
  Pick pick{{}, {checks::devices_pick, CheckStatus::pass, message}};
  for (const auto& gpu : std::span{usable}.first(request.count)) pick.uuids.push_back(gpu.id.uuid->text);
  return pick;
}

Check check_device_order(const std::vector<node::Gpu>& gpus) {
  const auto id = checks::devices_order;
  const auto by_index = indices_by(gpus, SortKey::index);
  const auto by_cuda = indices_by(gpus, SortKey::cuda);
  const auto by_rank = indices_by(gpus, SortKey::rank);
  if (by_index.empty()) return {id, CheckStatus::skip, "CUDA sees no whole GPU."};
  if (by_index == by_cuda && by_index == by_rank)
    return {id, CheckStatus::pass, "The GPUs have the same order in nvidia-smi, in CUDA and by speed."};
  return {
      id, CheckStatus::warn,
      fmt::format("The GPU orders differ. nvidia-smi's GPUs {} come as {} in CUDA, and as {} by speed.", by_index,
                  by_cuda, by_rank),
      "Name GPUs by UUID in CUDA_VISIBLE_DEVICES, or set CUDA_DEVICE_ORDER=PCI_BUS_ID to make CUDA follow nvidia-smi."};
}

}  // namespace gpuinfo::device_order
