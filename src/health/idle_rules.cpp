#include "core/checks/health.hpp"
#include "health/finding.hpp"
#include "health/rules.hpp"
#include "node/ledger.hpp"

namespace gpuinfo::health {

bool is_settling(const node::Gpu& gpu) {
  const auto& utilization = gpu.load.utilization_ratio;
  return utilization && *utilization > 0.1 && (!gpu.processes || gpu.processes->empty()) &&
         node::hidden_job_bytes(gpu) == 0;
}

Check check_idle(const node::Gpu& gpu) {
  const auto id = checks::health_idle;
  const auto* remedy = "Run gpuinfo memstat to see what is using the GPU.";
  if (node::runs_a_job(gpu))
    return {id, fail, fmt::format("The GPU is in use by {}.", format_count(gpu.processes->size(), "process")), remedy};
  if (const auto hidden = node::hidden_job_bytes(gpu); hidden > 0) {
    const bool may_be_cache = gpu.memory.page_cache_bytes && !*gpu.memory.page_cache_bytes;
    return {id, may_be_cache ? warn : fail,
            fmt::format("{} of GPU memory is in use, but belongs to no listed process{}.", format_bytes(hidden),
                        may_be_cache ? "; it may be the host's page cache" : ""),
            remedy};
  }
  if (is_settling(gpu))
    return {id, fail,
            fmt::format("The GPU's utilisation stays at {}, although no process is listed.",
                        format_percent(*gpu.load.utilization_ratio)),
            reset_gpu};
  if (!gpu.processes)
    return {id, incomplete, fmt::format("Whether a job uses the GPU cannot be read: {}.", gpu.processes.reason())};
  if (const auto failure = first_failure(gpu.memory.free_bytes, gpu.memory.reserved_bytes, gpu.load.utilization_ratio,
                                         gpu.id.mig_enabled))
    return not_checked(id, *failure);
  return {id, pass, "No job was using the GPU."};
}

}  // namespace gpuinfo::health
