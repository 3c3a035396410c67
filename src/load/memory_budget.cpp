#include "load/memory_budget.hpp"

#include <algorithm>

#include "core/units.hpp"
#include "gpu/virtual_memory.hpp"
#include "node/ledger.hpp"

namespace gpuinfo::load {
namespace {

Neighbour neighbour_of(const node::Gpu& gpu, const DeviceProperties& device, const MemoryView& view) {
  if (node::runs_a_job(gpu) || view.job_arrived.is(true)) return Neighbour::job;
  if (device.features.integrated) return Neighbour::host;
  if (node::hidden_job_bytes(gpu) > 0) return Neighbour::job;
  // Without NVML, a job shows only in CUDA's figure for used memory, which also includes this worker's context.
  const auto in_use = saturating_subtract(view.reported.total_bytes, view.reported.free_bytes);
  if (!gpu.memory.free_bytes && in_use > node::most_overhead_bytes) return Neighbour::job;
  if ((gpu.processes.failed() && gpu.memory.free_bytes) || view.job_arrived.failed()) return Neighbour::unknown;
  const bool has_display =
      (gpu.processes && std::ranges::any_of(*gpu.processes, &node::GpuProcess::graphics)) || device.features.watchdog;
  return has_display ? Neighbour::display : Neighbour::none;
}

std::uint64_t bytes_beside_job(const MemoryBudget& budget) {
  constexpr std::uint64_t code_and_page_tables = 32 * MiB;
  const auto share = std::min(GiB, budget.free_bytes / 20);
  const auto bytes =
      std::max(saturating_subtract(share, budget.context_bytes + code_and_page_tables), std::min(share, 256 * MiB));
  return bytes < usual_page_bytes ? bytes : round_down(bytes, usual_page_bytes);
}

}  // namespace

MemoryBudget budget_for(const node::Gpu& surveyed, const DeviceProperties& device, const MemoryView& view) {
  const auto& memory = surveyed.memory;
  MemoryBudget budget{.total_bytes = memory.total_bytes ? *memory.total_bytes : view.reported.total_bytes,
                      .free_bytes = view.reported.free_bytes,
                      .context_bytes = view.context_bytes,
                      .neighbour = neighbour_of(surveyed, device, view),
                      .is_host_memory = device.features.integrated};
  budget.shared = budget.neighbour == Neighbour::host ? !surveyed.processes || !surveyed.processes->empty()
                                                      : budget.neighbour != Neighbour::none;
  if (budget.is_host_memory) {
    // CUDA's free memory leaves out reclaimable page cache and ignores cgroup limits, so use the host's figure.
    if (view.host) budget.free_bytes = view.host->available_bytes;
  } else {
    // Under WSL, CUDA offers more memory than the card has free, and backs the excess with host memory.
    budget.free_bytes = std::min(budget.free_bytes, memory.free_bytes ? *memory.free_bytes : budget.total_bytes);
  }
  return budget;
}

std::uint64_t greedy_bytes(const MemoryBudget& budget) {
  if (budget.is_host_memory) return budget.free_bytes - (budget.free_bytes / 10);
  return budget.free_bytes - std::min(budget.free_bytes / 256, 128 * MiB);
}

std::uint64_t polite_bytes(const MemoryBudget& budget) {
  const auto free = budget.free_bytes;
  switch (budget.neighbour) {
    case Neighbour::none: return greedy_bytes(budget);
    case Neighbour::display: return std::max(saturating_subtract(free, std::max(free / 10, 512 * MiB)), free / 2);
    case Neighbour::host: return free / 2;
    case Neighbour::job:
    case Neighbour::unknown: break;
  }
  return bytes_beside_job(budget);
}

std::string_view describe(Neighbour neighbour) {
  switch (neighbour) {
    case Neighbour::none: return "the driver needs the rest of the memory";
    case Neighbour::display: return "a display needs the rest of the memory";
    case Neighbour::job: return "other processes use this GPU";
    case Neighbour::unknown: return "the list of this GPU's processes could not be read";
    case Neighbour::host: break;
  }
  return "this GPU's memory is the host's RAM";
}

}  // namespace gpuinfo::load
