#include "node/nvml/read_gpu.hpp"

#include <fmt/format.h>

#include "core/text.hpp"
#include "node/host/pci_bus.hpp"
#include "node/ledger.hpp"
#include "node/nvml/device.hpp"

namespace gpuinfo::node {
namespace {

// Memory and processes are separate queries, so they are made up to three times, until the used memory holds still.
void read_memory_and_processes(const NvmlDevice& device, Gpu& gpu) {
  for (int attempt = 0; attempt < 3; ++attempt) {
    const auto used_before = gpu.memory.used_bytes.value_or(0);
    gpu.processes = device.processes();
    gpu.memory = device.memory();
    gpu.memory.steady = gpu.memory.used_bytes.value_or(0) == used_before;
    if (gpu.memory.steady) return;
  }
}

// Empty unless the GPU's memory is a NUMA node of the host, in which the kernel may keep page cache.
std::optional<Reading<std::uint64_t>> read_page_cache(const NvmlDevice& device, const Host& host, const Gpu& gpu) {
  const auto node = ask<unsigned>(device.nvml().own_numa_node, device.handle());
  const auto is_named = [&](const char* model) { return gpu.id.name && contains(*gpu.id.name, model); };
  if (!node && !is_named("GH200") && !is_named("GB200") && !is_named("GB300")) return std::nullopt;
  if (const auto bytes = node ? read_page_cache_bytes(host, *node) : std::nullopt) return *bytes;
  // Outside a container the driver lists every job, so the unattributed memory has to be page cache.
  if (!host.in_own_pid_namespace() && gpu.processes) return ledger_of(gpu).unattributed_bytes;
  return Unknown{"sysfs does not show the GPU's NUMA node"};
}

void identify_users(const NvmlDevice& device, const Topics& topics, const Host& host, Gpu& gpu) {
  if (gpu.processes) {
    for (auto& process : *gpu.processes) process.host = identify_process(host, process.host.pid);
  }
  if (!topics.holders || gpu.id.is_mig_instance || !ledger_of(gpu).much_is_unattributed) return;
  gpu.memory.page_cache_bytes = read_page_cache(device, host, gpu);
  if (!ledger_of(gpu).much_is_unattributed) return;
  const auto minor = device.minor_number();
  if (!minor) return;
  gpu.holders = find_holders(host, fmt::format("/dev/nvidia{}", *minor));
  if (!gpu.processes) return;
  std::erase_if(gpu.holders, [&](const HostProcess& holder) {
    return std::ranges::any_of(*gpu.processes, [&](const GpuProcess& listed) { return listed.host.pid == holder.pid; });
  });
}

Gpu read_instance(const NvmlDevice& device, const Gpu& parent, const Topics& topics, const Host& host) {
  Gpu instance{parent.id};
  instance.id.is_mig_instance = true;
  instance.id.name = device.name();
  instance.id.uuid = device.uuid();
  const Unknown whole_gpu_only{"known only for the whole GPU"};
  instance.load = {whole_gpu_only, whole_gpu_only, whole_gpu_only};
  if (topics.memory) instance.memory = device.memory();
  if (topics.processes) {
    read_memory_and_processes(device, instance);
    identify_users(device, topics, host, instance);
  }
  return instance;
}

}  // namespace

void read_gpu(const NvmlDevice& device, NvmlIndex index, const Topics& topics, const Host& host,
              const std::function<void(const Gpu&)>& publish) {
  Gpu gpu{{index}};
  const auto read = [&](bool wanted, const auto& topic) {
    if (!wanted) return;
    topic();
    publish(gpu);
  };

  read(true, [&] { gpu.id.pci_address = device.pci_address(); });
  read(true, [&] { gpu.id.uuid = device.uuid(); });
  read(true, [&] { gpu.id.name = device.name(); });
  read(true, [&] { gpu.id.mig_enabled = device.mig_enabled(); });
  read(topics.nameplate, [&] {
    gpu.id.serial_number = device.serial_number();
    gpu.id.vbios_version = device.vbios_version();
  });
  read(topics.memory, [&] { gpu.memory = device.memory(); });
  read(topics.load, [&] {
    gpu.id.compute_capability = device.compute_capability();
    gpu.load = device.load();
  });
  read(topics.placement, [&] {
    gpu.id.minor_number = device.minor_number();
    gpu.id.numa_node = gpu.id.pci_address.and_then([&](const auto& address) { return read_numa_node(host, address); });
  });
  read(topics.processes, [&] { read_memory_and_processes(device, gpu); });
  read(topics.processes, [&] { identify_users(device, topics, host, gpu); });
  read(topics.slowdowns, [&] { gpu.health.slowdowns = device.slowdowns(); });
  read(topics.modes, [&] { gpu.modes = device.modes(); });
  read(topics.details, [&] {
    gpu.details = {device.clocks(), device.link(), device.power_and_cooling(), device.ecc(), device.vbios_version()};
  });
  read(topics.counters, [&] { gpu.details.ecc = device.ecc(); });
  read(topics.counters, [&] {
    gpu.health.rows = device.row_remapping();
    gpu.health.retired_pages = device.retired_pages();
    gpu.health.recovery = device.recovery();
    gpu.details.power.slowdown_celsius = device.threshold_celsius(nvml::Threshold::slowdown);
    gpu.details.power.target_celsius = device.threshold_celsius(nvml::Threshold::target);
    gpu.modes.compute = device.compute_mode();
    gpu.modes.virtualization = device.virtualization();
  });
  read(topics.faults, [&] {
    if (!topics.details) gpu.details.ecc.uncorrected = device.ecc_errors(nvml::EccError::uncorrected);
    gpu.health.rows = device.row_remapping();
    gpu.health.retired_pages = gpu.health.rows ? Unknown{"this card remaps rows"} : device.retired_pages();
    gpu.health.recovery = device.recovery();
  });
  read(topics.fabric, [&] { gpu.health.fabric = device.fabric(); });
  read(topics.health,
       [&] { gpu.details = {{}, device.link(), device.power_and_cooling(), device.ecc(), device.vbios_version()}; });
  read(topics.health, [&] {
    gpu.health = device.health();
    gpu.modes.virtualization = device.virtualization();
  });
  read(topics.inforom, [&] { gpu.health.inforom_valid = device.inforom_valid(); });
  read(gpu.id.mig_enabled.is(true), [&] {
    for (const auto& instance : device.mig_instances()) {
      gpu.instances.push_back(read_instance(instance, gpu, topics, host));
    }
  });
}

}  // namespace gpuinfo::node
