#include <algorithm>

#include "core/checks/health.hpp"
#include "core/remedies.hpp"
#include "health/finding.hpp"
#include "health/rules.hpp"
#include "node/visibility.hpp"

namespace gpuinfo::health {

GpuCounts count_gpus(const node::Node& node, const node::Host& host, std::optional<std::uint64_t> expected) {
  return {node.gpus.size(), node::read_pci_gpus(host), host.in_own_pid_namespace(), expected,
          node.nvml_problem && node::visibility_mask()};
}

Check check_gpu_count(const GpuCounts& counts) {
  const auto id = checks::node_gpu_count;
  const auto look = or_tell_provider(
      "Look for the missing GPU in the kernel log (dmesg) and in lspci, then reboot or reseat the card.");
  const auto listed = fmt::format("The driver lists {}", format_count(counts.in_driver, "GPU"));
  if (counts.only_visible && counts.in_driver < counts.expected)
    return {id, incomplete, "Without NVML, only the GPUs that CUDA_VISIBLE_DEVICES shows can be counted.",
            "Unset CUDA_VISIBLE_DEVICES, and check again."};
  if (counts.only_visible && !counts.expected)
    return {id, skip, "Without NVML, only the GPUs that CUDA_VISIBLE_DEVICES shows can be counted."};
  if (counts.expected && counts.in_driver != *counts.expected) {
    return {id, fail, fmt::format("{}, not the {} expected.", listed, *counts.expected),
            counts.in_driver < *counts.expected ? look : ""};
  }
  if (counts.expected) return {id, pass, listed + ", as expected."};
  if (!counts.on_bus) return {id, skip, fmt::format("{}; {}.", listed, counts.on_bus.reason())};

  // A GPU that is bound to another driver, such as vfio-pci for a virtual machine, was taken away on purpose.
  const auto on_bus = std::ranges::count_if(
      *counts.on_bus, [](const node::PciGpu& gpu) { return gpu.driver.empty() || gpu.driver == "nvidia"; });
  const auto both = fmt::format("{}, and the PCI bus has {}", listed, on_bus);
  if (std::cmp_less_equal(on_bus, counts.in_driver)) return {id, pass, both + "."};
  if (counts.in_container) return {id, skip, both + "; this container may have been given only some of the GPUs."};
  return {id, warn, both + ". A GPU is missing, unless this job was given only some of them.", look};
}

std::optional<Check> check_distinct(const std::vector<node::Gpu>& gpus) {
  if (gpus.size() < 2) return std::nullopt;
  for (auto gpu = gpus.begin(); gpu != gpus.end(); ++gpu) {
    const auto is_same = [&](const node::Gpu& other) {
      return (other.id.uuid && gpu->id.uuid.is(*other.id.uuid)) ||
             (other.id.pci_address && gpu->id.pci_address.is(*other.id.pci_address));
    };
    if (std::any_of(gpus.begin(), gpu, is_same)) {
      return Check{checks::node_distinct_gpus, fail, "The driver lists the same card more than once.",
                   remedies::or_change_machine(
                       "The NVML library may have been tampered with. Do not trust this host's count of GPUs.")};
    }
  }
  for (const auto& gpu : gpus) {
    const auto unknown = first_unknown(gpu.id.uuid, gpu.id.pci_address);
    // A lost GPU is reported by its own check.
    if (unknown) return not_checked(checks::node_distinct_gpus, {unknown->reason, unknown->failed && !gpu.problem});
  }
  return Check{checks::node_distinct_gpus, pass, "Each GPU has a UUID and a PCI address of its own."};
}

}  // namespace gpuinfo::health
