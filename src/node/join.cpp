#include "node/join.hpp"

#include <algorithm>

namespace gpuinfo::node {
namespace {

Gpu* find_gpu(Node& node, const DeviceProperties& device, std::size_t cuda_count) {
  for (auto* gpu : all_with_instances(node.gpus)) {
    if (gpu->id.uuid.is(device.uuid)) return gpu;
  }
  for (auto& gpu : node.gpus) {
    if (!gpu.id.pci_address.is(device.pci_address)) continue;
    if (!gpu.id.mig_enabled.is(true)) return gpu.cuda ? nullptr : &gpu;
    auto& instance = gpu.instances.emplace_back(Gpu{gpu.id});  // a MIG instance that NVML hides from this user
    instance.id.is_mig_instance = true;
    instance.id.name = device.name;
    instance.id.uuid = Uuid{std::string{device.uuid.text}.replace(0, 3, "MIG")};
    return &instance;
  }
  // Jetson's NVML has neither CUDA's UUID nor a PCI address, but then there is only one GPU.
  const bool alone = cuda_count == 1 && node.gpus.size() == 1 && !node.gpus.front().id.pci_address;
  return alone ? &node.gpus.front() : nullptr;
}

Gpu& add_cuda_only_gpu(Node& node, const CudaDevice& device) {
  const bool broken =
      node.nvml_problem && node.nvml_problem->cause != Cause::library_absent && !device.properties.features.integrated;
  auto gpu = unread_gpu({node.nvml_problem ? "NVML is not available" : "NVML does not list this GPU", broken});
  if (node.nvml_problem) gpu.id.index = NvmlIndex{number(device.ordinal)};
  return node.gpus.emplace_back(std::move(gpu));
}

}  // namespace

void fill_gaps(Gpu& gpu, const DeviceProperties& device, const std::optional<HostMemory>& host_memory) {
  if (!gpu.id.name) gpu.id.name = device.name;
  if (!gpu.id.uuid.is(device.uuid)) gpu.id.uuid = device.uuid;  // the one that CUDA_VISIBLE_DEVICES takes
  if (!gpu.id.pci_address) gpu.id.pci_address = device.pci_address;
  if (!gpu.id.compute_capability) gpu.id.compute_capability = device.compute_capability;
  if (!gpu.memory.total_bytes) gpu.memory.total_bytes = device.memory.total_bytes;

  // The driver's own figure for an integrated GPU counts reclaimable cache as used.
  if (device.features.integrated && host_memory) {
    const auto [total, available] = *host_memory;
    gpu.memory = {total, Unknown{"this GPU's memory is the host's RAM"}, total - std::min(total, available), available};
  }
  gpu.memory.shared_with_host = device.features.integrated;
}

Gpu unread_gpu(const Unknown& why) {
  return {.id = {.minor_number = why, .numa_node = why, .mig_enabled = why},
          .memory = {why, why, why, why},
          .load = {why, why, why},
          .processes = why,
          .modes = {why, why, why, why},
          .details = {{why, why, why, why, why}, {why, why, why, why}, {why, why, why, why, why}, {why, why, why}, why},
          .health = {why, why, why, why, why, why, why, why, why, why, why, why}};
}

void join_cuda_devices(Node& node, const std::vector<CudaDevice>& devices,
                       const std::optional<HostMemory>& host_memory) {
  for (const auto& device : devices) {
    auto* known = node.nvml_problem ? nullptr : find_gpu(node, device.properties, devices.size());
    auto& gpu = known != nullptr ? *known : add_cuda_only_gpu(node, device);
    gpu.cuda = device;
    fill_gaps(gpu, device.properties, host_memory);
  }
}

void locate_lost_gpus(Node& node, const std::vector<PciGpu>& on_bus) {
  std::vector<PciAddress> driven;
  for (const auto& each : on_bus) {
    if (each.driver == "nvidia") driven.push_back(each.address);
  }
  // NVML numbers GPUs in PCI bus order. Rely on that only if every GPU with a known address confirms it.
  const auto fits = [](const Gpu& gpu, const PciAddress& address) {
    return gpu.id.pci_address.value_or(address) == address;
  };
  if (!std::ranges::equal(node.gpus, driven, fits)) return;
  for (std::size_t i = 0; i < driven.size(); ++i) node.gpus[i].id.pci_address = driven[i];
}

}  // namespace gpuinfo::node
