#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/reading.hpp"
#include "gpuinfo/device.hpp"
#include "gpuinfo/error.hpp"
#include "gpuinfo/ids.hpp"
#include "node/host/processes.hpp"

// What a survey learns about a node. Each value is a Reading, so one failed query does not affect the others.
namespace gpuinfo::node {

struct Identity {
  std::optional<NvmlIndex> index{};  // a MIG instance has its parent's; a GPU that NVML leaves out has none
  Reading<std::string> name{};
  Reading<Uuid> uuid{};
  Reading<PciAddress> pci_address{};
  Reading<ComputeCapability> compute_capability{};
  Reading<unsigned> minor_number{};
  Reading<int> numa_node{};
  Reading<bool> mig_enabled{};
  bool is_mig_instance = false;
  Reading<std::string> serial_number{};  // these two only with Topics::nameplate
  Reading<std::string> vbios_version{};
};

struct MemoryUse {
  Reading<std::uint64_t> total_bytes{};
  Reading<std::uint64_t> reserved_bytes{};
  Reading<std::uint64_t> used_bytes{};  // includes the reserved memory only if reserved_bytes is unknown
  Reading<std::uint64_t> free_bytes{};
  // Set only where the GPU's memory is a NUMA node of the host, as on Grace Hopper. NVML counts page cache as used.
  std::optional<Reading<std::uint64_t>> page_cache_bytes{};
  bool shared_with_host = false;
  bool steady = true;  // used_bytes did not change while the processes were listed
};

struct Load {
  Reading<double> utilization_ratio{};
  Reading<double> temperature_celsius{};
  Reading<double> power_watts{};
};

struct GpuProcess {
  HostProcess host;
  Reading<std::uint64_t> used_bytes{};
  bool compute = false;
  bool graphics = false;
  bool mps = false;
};

struct Clocks {
  Reading<double> sm_hertz{};
  Reading<double> max_sm_hertz{};
  Reading<double> memory_hertz{};
  Reading<double> max_memory_hertz{};
  Reading<unsigned> memory_bus_bits{};
};

struct PcieLink {
  Reading<unsigned> generation{};
  Reading<unsigned> max_generation{};
  Reading<unsigned> width{};
  Reading<unsigned> max_width{};
};

struct PowerAndCooling {
  Reading<double> limit_watts{};
  Reading<double> default_limit_watts{};
  Reading<double> slowdown_celsius{};
  Reading<double> shutdown_celsius{};
  Reading<double> fan_ratio{};
  Reading<double> target_celsius{};  // that a card with its own fan holds by lowering its clock
};

// The counts are since the driver was loaded.
struct Ecc {
  Reading<bool> enabled{};
  Reading<std::uint64_t> corrected{};
  Reading<std::uint64_t> uncorrected{};
};

struct RowRemapping {
  unsigned correctable = 0;
  unsigned uncorrectable = 0;
  bool pending = false;  // a remapping waits for the next GPU reset
  bool failed = false;

  [[nodiscard]] unsigned count() const { return correctable + uncorrectable; }
  bool operator==(const RowRemapping&) const = default;
};

// NVML's throttle reasons, except for idleness and the user's own clock settings.
struct Slowdowns {
  bool power_cap = false;
  bool software_thermal = false;
  bool hardware = false;  // any HW slowdown, including the next two
  bool power_brake = false;
  bool hardware_thermal = false;
};

struct RetiredPages {
  std::uint64_t count = 0;
  bool pending = false;
};

struct NvLinks {
  unsigned present = 0;
  unsigned active = 0;
  Reading<std::uint64_t> recoveries{};
  Reading<std::uint64_t> failed_recoveries{};
  Reading<std::uint64_t> crc_errors{};
  Reading<std::uint64_t> replays{};
};

enum class Recovery : std::uint8_t {
  none,
  reset,
  reboot,
  drain_peers,
  drain_and_reset,
  recover_imex_domain,
  reset_bus,
  unknown
};

inline Recovery recovery_from_nvml(std::uint64_t action) {
  constexpr std::uint64_t system_reboot = 7;
  if (action == system_reboot) return Recovery::reboot;
  return action < static_cast<std::uint64_t>(Recovery::unknown) ? static_cast<Recovery>(action) : Recovery::unknown;
}

enum class FabricState : std::uint8_t { not_started, in_progress, failed, registered };

struct Fabric {
  FabricState state = FabricState::not_started;
  std::vector<std::string> faults{};  // from the health mask, in words
  bool limited_capacity = false;
};

// Bad parts that the driver swaps for spares at the next reset.
struct PendingRepairs {
  bool memory_channel = false;
  bool sm_pair = false;
};

struct Health {
  Reading<RowRemapping> rows{};
  Reading<RetiredPages> retired_pages{};
  Reading<bool> sram_threshold_exceeded{};
  Reading<Recovery> recovery{};
  Reading<Slowdowns> slowdowns{};
  Reading<double> temperature_celsius{};
  Reading<unsigned> pcie_replays{};
  Reading<NvLinks> nvlinks{};
  Reading<Fabric> fabric{};
  Reading<bool> unrepairable_memory{};
  Reading<PendingRepairs> pending_repairs{};
  Reading<bool> inforom_valid{};
};

enum class ComputeMode : std::uint8_t { shared, exclusive, prohibited };

struct Modes {
  Reading<ComputeMode> compute{};
  Reading<bool> persistence{};
  Reading<bool> display_active{};
  Reading<std::string> virtualization{};
};

struct Details {
  Clocks clocks{};
  PcieLink link{};
  PowerAndCooling power{};
  Ecc ecc{};
  Reading<std::string> vbios_version{};
};

// A GPU as CUDA lists it under this process's environment.
struct CudaDevice {
  CudaOrdinal ordinal{};
  Rank rank{};
  DeviceProperties properties;
};

struct Gpu {
  Identity id;
  MemoryUse memory{};
  Load load{};
  Reading<std::vector<GpuProcess>> processes{};
  std::vector<HostProcess> holders{};  // other processes with /dev/nvidiaN open, if much memory is unattributed
  Modes modes{};
  Details details{};
  Health health{};
  Reading<CudaDevice> cuda{};  // the reason says why CUDA does not see it
  std::vector<Gpu> instances{};
  bool withheld = false;  // another job's GPU: this process may not open it, and CUDA_VISIBLE_DEVICES omits it
  std::optional<Problem> problem{};  // what cut the readings short
};

struct Versions {
  Reading<std::string> driver{};
  Reading<std::string> cuda_driver{};
};

struct Node {
  Versions versions;
  std::vector<Gpu> gpus;
  std::optional<Problem> nvml_problem{};
  std::optional<Problem> cuda_problem{};
  std::size_t listed_count = 0;  // whole GPUs, selected or not
};

// "GPU 0", or the UUID of a MIG instance or of a GPU that NVML does not list.
inline std::string label_of(const Gpu& gpu) {
  if (gpu.id.index && !gpu.id.is_mig_instance) return "GPU " + std::to_string(number(*gpu.id.index));
  return gpu.id.uuid ? gpu.id.uuid->text : "The GPU";
}

// The GPU itself, then its MIG instances.
template <class MaybeConstGpu>
std::vector<MaybeConstGpu*> with_instances(MaybeConstGpu& gpu) {
  std::vector<MaybeConstGpu*> all{&gpu};
  for (auto& instance : gpu.instances) all.push_back(&instance);
  return all;
}

template <class Gpus>
auto all_with_instances(Gpus& gpus) {
  std::vector<decltype(&*gpus.begin())> all;
  for (auto& gpu : gpus) {
    for (auto* each : with_instances(gpu)) all.push_back(each);
  }
  return all;
}

}  // namespace gpuinfo::node
