#include "node/ledger.hpp"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "core/checks/others.hpp"
#include "core/remedies.hpp"
#include "core/text.hpp"

namespace gpuinfo::node {
namespace {

// A healthy H100 leaves about 8 MiB for each process unattributed. An old driver does not report its reserved memory,
// which then counts as unattributed too.
std::uint64_t ordinary_unattributed_bytes(const Gpu& gpu) {
  const auto process_count = gpu.processes ? gpu.processes->size() : 0;
  const auto driver_reserve = gpu.memory.reserved_bytes ? 0 : GiB;
  return (256 * MiB) + (process_count * 16 * MiB) + driver_reserve;
}

std::uint64_t known_page_cache_bytes(const Gpu& gpu) {
  const auto& cache = gpu.memory.page_cache_bytes;
  return cache && *cache ? **cache : 0;
}

// An MPS server keeps running after its last client has gone, and then holds a few tens of MiB.
bool is_idle_mps_server(const GpuProcess& process) {
  return process.host.name && process.host.name->starts_with("nvidia-cuda-mps") && process.used_bytes &&
         *process.used_bytes < 128 * MiB;
}

// Compositors and browsers are listed for compute too, since Vulkan or a video decoder opens such a channel.
bool is_part_of_desktop(const GpuProcess& process) {
  constexpr std::uint64_t least_cuda_context_bytes = 64 * MiB;
  constexpr std::array programs{"Xorg",      "Xwayland", "kwin",     "plasmashell", "gnome-", "mutter",
                                "cinnamon",  "cosmic-",  "Hyprland", "sway",        "niri",   "weston",
                                "gamescope", "firefox",  "chrome",   "chromium"};
  const auto is_it = [&](const char* program) { return process.host.name && process.host.name->starts_with(program); };
  return process.graphics && ((process.used_bytes && *process.used_bytes < least_cuda_context_bytes) ||
                              std::ranges::any_of(programs, is_it));
}

Check explain_unattributed(const Gpu& gpu, std::uint64_t bytes, bool in_own_pid_namespace) {
  const auto because = [&](std::string_view cause, std::string remedy) {
    return Check{checks::memory_unattributed, CheckStatus::warn,
                 fmt::format("{} of GPU memory belongs to no listed process. {}", format_bytes(bytes), cause),
                 std::move(remedy)};
  };
  if (!gpu.processes) return because(fmt::format("The process list cannot be read: {}.", gpu.processes.reason()), "");
  if (std::ranges::any_of(*gpu.processes, [](const GpuProcess& each) { return !each.used_bytes; })) {
    return because("The driver does not say how much each process holds, as under WSL.", "");
  }
  if (!gpu.holders.empty()) {
    std::vector<std::string> names;
    for (const auto& holder : gpu.holders) {
      if (names.size() < 8) names.push_back(fmt::format("{} ({})", holder.pid, holder.name.value_or("?")));
    }
    return because(
        fmt::format("It is likely held by the children of a killed job. The GPU's device file is held open by {}.",
                    join(names, ", ")),
        "End those of these processes that belonged to the job. The memory is freed when the last one exits.");
  }
  if (gpu.memory.page_cache_bytes && !*gpu.memory.page_cache_bytes)
    return because("It may be the host's page cache, or be held outside this container.",
                   remedies::or_tell_provider("Run gpuinfo memstat on the host."));
  if (in_own_pid_namespace) {
    return because("It is likely held by processes outside this container.",
                   remedies::or_tell_provider("Run gpuinfo memstat on the host."));
  }
  return because("It is likely held by a process that is exiting or stuck, or by the children of a killed job.",
                 remedies::or_tell_provider("Run gpuinfo memstat as root to see every process that has the GPU open."));
}

}  // namespace

Ledger ledger_of(const Gpu& gpu) {
  Ledger ledger;
  ledger.process_bytes = gpu.processes.map([](const std::vector<GpuProcess>& processes) {
    std::uint64_t sum = 0;
    for (const auto& process : processes) sum += process.used_bytes.value_or(0);
    return sum;
  });

  const auto& memory = gpu.memory;
  if (!memory.total_bytes || !memory.free_bytes) {
    ledger.unattributed_bytes = memory.total_bytes ? memory.free_bytes.unknown() : memory.total_bytes.unknown();
    return ledger;
  }
  const auto in_use = saturating_subtract(*memory.total_bytes, *memory.free_bytes + memory.reserved_bytes.value_or(0));
  ledger.excess_bytes = saturating_subtract(ledger.process_bytes.value_or(0), in_use);
  if (ledger.excess_bytes > 0) {
    ledger.unattributed_bytes = Unknown{"the processes claim more than is in use"};
    return ledger;
  }
  ledger.unattributed_bytes = in_use - ledger.process_bytes.value_or(0);
  const bool split_into_instances = gpu.id.mig_enabled.is(true) && !gpu.id.is_mig_instance;
  ledger.much_is_unattributed =
      saturating_subtract(*ledger.unattributed_bytes, known_page_cache_bytes(gpu)) > ordinary_unattributed_bytes(gpu) &&
      memory.steady && !memory.shared_with_host && !split_into_instances;
  return ledger;
}

bool runs_a_job(const Gpu& gpu) {
  return std::ranges::any_of(gpu.processes.value_or({}), [](const GpuProcess& each) {
    return (each.compute || each.mps) && !is_idle_mps_server(each) && !is_part_of_desktop(each);
  });
}

std::uint64_t hidden_job_bytes(const Gpu& gpu) {
  const auto listed = gpu.processes.value_or({});
  if (gpu.memory.shared_with_host) return 0;
  const auto bytes = saturating_subtract(ledger_of(gpu).unattributed_bytes.value_or(0), known_page_cache_bytes(gpu));
  auto explained =
      std::ranges::all_of(listed, is_idle_mps_server) && gpu.memory.reserved_bytes ? 256 * MiB : most_overhead_bytes;
  // A listed process of unknown size, such as a display, may hold much memory, but hardly over a quarter of the card.
  if (std::ranges::any_of(listed, [](const GpuProcess& each) { return !each.used_bytes; }))
    explained = std::max(explained, gpu.memory.total_bytes.value_or(0) / 4);
  return bytes > explained ? bytes : 0;
}

std::vector<Check> check_ledger(const Gpu& gpu, bool in_own_pid_namespace) {
  if (!gpu.memory.free_bytes) {
    if (gpu.problem || !gpu.instances.empty()) return {};
    return {{checks::memory_ledger, CheckStatus::incomplete,
             fmt::format("The GPU's memory usage cannot be read: {}.", gpu.memory.free_bytes.reason())}};
  }

  std::vector<Check> checks;
  if (gpu.processes.failed() && !gpu.problem)
    checks.push_back(not_checked(checks::memory_ledger, gpu.processes.unknown()));
  const auto ledger = ledger_of(gpu);
  if (ledger.much_is_unattributed && !gpu.problem) {
    checks.push_back(explain_unattributed(gpu, *ledger.unattributed_bytes, in_own_pid_namespace));
  }
  if (const auto cache = known_page_cache_bytes(gpu); cache > 0 && !ledger.much_is_unattributed) {
    checks.push_back(
        {checks::memory_unattributed, CheckStatus::pass,
         fmt::format("{} of GPU memory is the host's page cache, which the kernel frees when a job needs it.",
                     format_bytes(cache))});
  }
  if (ledger.excess_bytes > 64 * MiB && gpu.memory.steady) {
    checks.push_back({checks::memory_spill, CheckStatus::warn,
                      fmt::format("The processes' memory adds up to {} more than is in use on the GPU. Either it has "
                                  "spilled into host memory, as it can under WSL, or the processes share some of it.",
                                  format_bytes(ledger.excess_bytes)),
                      "Spilled memory is many times slower, so reduce the jobs' memory use."});
  }
  return checks;
}

Check check_free_memory(const MemoryUse& memory, const SizeOrShare& required) {
  const auto id = checks::memory_required_free;
  if (!memory.free_bytes) {
    return {id, CheckStatus::incomplete,
            fmt::format("The GPU's free memory cannot be read: {}.", memory.free_bytes.reason())};
  }
  const auto free = *memory.free_bytes;
  const auto needed = required.bytes_of(memory.total_bytes.value_or(free));
  const auto figures =
      fmt::format("{} of GPU memory is free, and {} is required", format_bytes(free), format_bytes(needed));
  if (free >= needed) return {id, CheckStatus::pass, figures + "."};
  return {
      id, CheckStatus::fail, fmt::format("{}: {} too little.", figures, format_bytes(needed - free)),
      "Wait for the processes that hold the memory, or choose another GPU with gpuinfo devices --pick 1 --sort free."};
}

}  // namespace gpuinfo::node
