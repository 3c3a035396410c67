#include "load/target_gpu.hpp"

#include <algorithm>

#include "node/ledger.hpp"
#include "process/signals.hpp"

namespace gpuinfo::load {
namespace {

// Used when NVML does not show this worker's own memory. A real context takes a little less on an H100.
constexpr std::uint64_t assumed_context_bytes = 640 * MiB;

// The compute processes that have appeared since the survey. They include this worker, unless a container hides it. The
// worker cannot be picked out by its PID, since NVML may report PIDs of the host's namespace.
std::vector<node::GpuProcess> processes_since(const node::Gpu& before, const node::Gpu& now) {
  if (!before.processes || !now.processes) return {};
  auto newcomers = *now.processes;
  std::erase_if(newcomers, [&](const node::GpuProcess& process) {
    const auto is_same = [&](const node::GpuProcess& earlier) { return earlier.host.pid == process.host.pid; };
    return !(process.compute || process.mps) || std::ranges::any_of(*before.processes, is_same);
  });
  return newcomers;
}

std::uint64_t context_bytes_of(const std::vector<node::GpuProcess>& newcomers) {
  return newcomers.size() == 1 && newcomers.front().used_bytes ? *newcomers.front().used_bytes : assumed_context_bytes;
}

bool hidden_use_grew(const node::Gpu& before, const node::Gpu& now) {
  const auto from = node::ledger_of(before).unattributed_bytes;
  const auto to = node::ledger_of(now).unattributed_bytes;
  return from && to && !before.memory.shared_with_host && *to > *from + node::most_overhead_bytes;
}

}  // namespace

TargetGpu::TargetGpu(const node::Gpu& surveyed, const node::Host& machine, CudaOrdinal device, bool has_nvml,
                     std::function<void()> on_job_seen)
    : gpu{surveyed},
      host{machine},
      ordinal{device},
      properties{device_properties(device)},
      has_nvml_{has_nvml},
      on_job_seen_{std::move(on_job_seen)} {
  if (!gpu.id.uuid.is(properties.uuid))
    throw InternalError{"CUDA opened a different GPU from the one requested.",
                        "It opened " + properties.uuid.text + "."};
  process::throw_if_stop_requested();
  set_device(ordinal);
}

TargetGpu::~TargetGpu() {
  release_device(ordinal);
}

const Reading<node::NvmlDevice>& TargetGpu::nvml() const {
  if (device_) return *device_;
  if (!has_nvml_) return device_.emplace(Unknown{"NVML cannot read this GPU"});
  try {
    library_ = std::make_unique<driver::Nvml>();
    return device_.emplace(node::NvmlDevice{*library_, *gpu.id.index});
  } catch (const Error& error) {
    if (error.problem().blames_gpu()) throw;
    return device_.emplace(Unknown{"NVML could not be initialised", true});
  }
}

Reading<node::Gpu> TargetGpu::read_use() const {
  const auto own = nvml().and_then([&](const node::NvmlDevice& whole) -> Reading<node::NvmlDevice> {
    if (!gpu.id.is_mig_instance) return whole;
    for (const auto& instance : whole.mig_instances()) {
      if (instance.uuid().is(*gpu.id.uuid)) return instance;
    }
    return Unknown{"NVML does not list this MIG instance"};
  });
  return own.map([&](const node::NvmlDevice& device) {
    return node::Gpu{.id = gpu.id, .memory = device.memory(), .processes = device.processes()};
  });
}

Reading<bool> TargetGpu::has_newcomer(const Reading<node::Gpu>& now) const {
  if (!now) return now.unknown();
  if (!now->processes) return now->processes.unknown();
  const bool arrived = processes_since(gpu, *now).size() > 1;
  if (arrived) on_job_seen_();
  return arrived;
}

Reading<bool> TargetGpu::job_arrived() const {
  return has_newcomer(read_use());
}

MemoryBudget TargetGpu::memory_budget() const {
  const auto now = read_use();
  MemoryView view{memory_info(), properties.features.integrated ? node::read_host_memory(host) : std::nullopt,
                  assumed_context_bytes, has_newcomer(now)};
  // A job in another container shows only as used memory. The first call looks for it in NVML's figure. Later calls use
  // CUDA's figure, because NVML is slow to show what this worker has freed.
  if (first_view_) {
    const bool less_is_free = !properties.features.integrated &&
                              view.reported.free_bytes + node::most_overhead_bytes < first_view_->reported.free_bytes;
    if (less_is_free || first_view_->job_arrived.is(true)) view.job_arrived = true;
  } else if (now && hidden_use_grew(gpu, *now)) {
    view.job_arrived = true;
  }
  if (now) view.context_bytes = context_bytes_of(processes_since(gpu, *now));
  if (!first_view_) first_view_ = view;

  const auto budget = budget_for(gpu, properties, view);
  if (budget.neighbour == Neighbour::job) on_job_seen_();
  return budget;
}

}  // namespace gpuinfo::load
