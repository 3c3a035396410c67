#include "job/diagnose/run_findings.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include <fmt/format.h>

#include "job/diagnose/card_findings.hpp"
#include "job/diagnose/crash_findings.hpp"
#include "job/diagnose/findings.hpp"
#include "job/diagnose/wording.hpp"

namespace gpuinfo::job::diagnose {
namespace {

// A heap and Python's arenas creep by a few MiB while a job warms up, and libraries load lazily for a few seconds.
constexpr std::uint64_t least_host_growth_bytes = 32 * MiB;
constexpr Seconds least_host_growth_duration{5};
// A job frees its memory as it exits, which takes this long with large libraries.
constexpr Seconds longest_teardown{3};

// A framework goes on importing and loading kernels after its first use of the GPU, into its first step.
constexpr Seconds longest_warm_up{60};

// A loop allocates arrays at an even rate, and a warm-up in bursts.
bool may_be_warm_up(const RunProfile& profile, const measure::SteadyGrowth& growth) {
  // With no pool there is no rate to judge. A job under --guard may have arrays, but they bypass their pool.
  if (growth.duration() >= longest_warm_up || (profile.pools.empty() && !profile.run.policy.guards)) return false;
  std::array<std::size_t, 4> stretches_by_quarter{};  // a trend's stretches have equally many allocations
  std::size_t stretch_count = 0;
  for (const auto& pool : profile.pools) {
    for (const auto& [place, device] : pool.recording.devices) {
      for (const auto end : device.trends.ends) {
        const auto progress = (end - growth.start) / growth.duration();
        if (progress < 0 || progress >= 1) continue;
        ++stretches_by_quarter.at(static_cast<std::size_t>(4 * progress));
        ++stretch_count;
      }
    }
  }
  return 8 * std::ranges::min(stretches_by_quarter) <= stretch_count;  // some quarter has half of its share or less
}

const PoolAnalysis* find_pool(const GpuAnalysis& analysis, std::optional<model::Pool> pool) {
  const auto found = std::ranges::find(analysis.pools, pool,
                                       [](const PoolAnalysis& each) { return std::optional{each.recorded->pool}; });
  return found != analysis.pools.end() ? &*found : nullptr;
}

bool lacks_a_pool(const RunProfile& profile) {
  return profile.has_gap(model::View::pytorch) || profile.has_gap(model::View::other_pools);
}

// XLA preallocates a whole percentage of the GPU's memory as one block.
std::optional<Finding> judge_jax_preallocation(const RunProfile& profile, const GpuAnalysis& analysis) {
  const auto& recording = profile.driver.recording;
  const auto card = analysis.card_bytes.value_or(0);
  for (const auto& event : recording.devices.at(analysis.place).events) {
    const auto percent = 100 * ratio(event.bytes, card);
    if (event.action != model::Action::allocate || percent < 4.5 ||
        std::abs(percent - std::round(percent)) > 100 * ratio(4 * MiB, card) ||
        pool_behind(recording, event.stack) != model::Pool::jax)
      continue;
    return Finding{
        CheckStatus::warn,
        fmt::format("JAX preallocated {}, {:.0f}% of the card, so the peak does not show what its arrays need.",
                    format_bytes(event.bytes), percent),
        "Set XLA_PYTHON_CLIENT_PREALLOCATE=false to have it take only what it needs, or "
        "XLA_CLIENT_MEM_FRACTION=0.5 to leave others half of the card."};
  }
  return std::nullopt;
}

Finding titled(Finding finding, const PoolAnalysis* pool, const RunProfile& profile) {
  const auto is_of_other_process = [&](const model::PoolRecording& each) { return each.pid != pool->recorded->pid; };
  if (pool != nullptr && std::ranges::any_of(profile.run.pools, is_of_other_process))
    finding.message = pool->title() + ": " + finding.message;
  return finding;
}

// The pool that got all of the driver's refusals, and still refused no request of its own.
const PoolAnalysis* pool_that_coped(const RunProfile& profile, const GpuAnalysis& analysis,
                                    const std::vector<OutOfMemory>& refusals) {
  if (refusals.empty() || lacks_a_pool(profile)) return nullptr;
  const auto pool_of = [&](const OutOfMemory& each) {
    return pool_behind(profile.driver.recording, each.request.stack);
  };
  const auto pool = pool_of(refusals.front());
  return std::ranges::all_of(refusals, [&](const OutOfMemory& each) { return pool_of(each) == pool; })
             ? find_pool(analysis, pool)
             : nullptr;
}

bool died_outside_pools(const RunProfile& profile, const GpuAnalysis& analysis) {
  if (!analysis.driver || analysis.driver->out_of_memory.empty()) return false;
  const auto& last = analysis.driver->out_of_memory.back();
  return !last.survived && find_pool(analysis, pool_behind(profile.driver.recording, last.request.stack)) == nullptr;
}

Finding judge_running_out(const RunProfile& profile, const GpuAnalysis& analysis) {
  const auto failed = find_failure(profile, analysis);
  if (failed && failed->pool != nullptr)
    return titled(judge_out_of_memory(*failed->analysis, failed->profile->sites), failed->pool, profile);
  if (!analysis.driver)
    return {CheckStatus::skip, "Whether memory ran out is not known: the tracer did not see this GPU."};

  const auto& refusals = analysis.driver->out_of_memory;
  if (const auto* pool = pool_that_coped(profile, analysis, refusals)) {
    const auto kind = pool->recorded->pool;
    if (profile.run.policy.spills) return {CheckStatus::pass, "Every request was served, on the card or on the host."};
    return {CheckStatus::warn, fmt::format("The card was full: the driver refused {}, and {} had to {} to go on.",
                                           format_count(analysis.driver->out_of_memory_count, "request"), name_of(kind),
                                           kind == model::Pool::jax ? "take a smaller pool" : "empty its cache")};
  }
  // A pool may refuse a request that the driver never sees.
  const bool hides_pool = analysis.pools.empty() && analysis.ledger && analysis.ledger->pytorch_undivided_bytes > 0;
  if (refusals.empty() && (profile.has_gap(model::View::driver) || lacks_a_pool(profile) || hides_pool))
    return {CheckStatus::skip, "No refused request was seen, but a part of the job was not recorded."};
  auto finding = judge_out_of_memory(*analysis.driver, profile.driver.sites);
  if (hides_pool && !refusals.empty() && refusals.back().diagnosis != Diagnosis::other_processes)
    finding.remedy =
        "The request came from PyTorch's allocator. To see what the tensors were for, run the job without "
        "--no-pytorch.";
  return finding;
}

std::optional<Finding> judge_leaks(const RunProfile& profile, const GpuAnalysis& analysis) {
  const auto found = analysis.leak(profile);
  if (!found || !found->analysis->leak || found->analysis->ran_out_by_leak()) return std::nullopt;
  const auto& leak = *found->analysis->leak;
  if (leak.bytes_per_second <= 0)  // a history of PyTorch 2.1, in format 1, has no times
    return judge_leak(*found->analysis, found->profile->sites, analysis.card_bytes);
  const bool has_steps = leak.bytes_per_step > 0 && !has_only_blocks(found->analysis->source);
  auto message = fmt::format("Memory grows by {}{} at {}, to {} so far.", describe_rate(leak),
                             has_steps ? fmt::format(", or {} a step,", format_bytes(leak.bytes_per_step)) : "",
                             found->profile->sites.name(leak.site), format_bytes(leak.bytes));
  if (!leak.holder.empty()) message += fmt::format(" `{}` refers to it.", leak.holder);
  if (found->until_full) {
    message += fmt::format(" At that rate the {} will be full in about {}.",
                           found->pool != nullptr && found->pool->limit_bytes ? "pool" : "card",
                           format_duration(*found->until_full));
  }
  return titled({CheckStatus::warn, message, advice_for_leak(leak, found->analysis->source)}, found->pool, profile);
}

// Applies --max-peak to what the job asked of the driver. Unlike NVML's samples, that figure is exact, and is the same
// in a container and with any driver version.
Finding judge_peak_of_job(const RunProfile& profile, const GpuAnalysis& analysis, std::uint64_t most_bytes) {
  // Under a limit of its own, a pool refuses a request that the driver never sees.
  for (const auto& each : analysis.pools) {
    if (auto finding = judge_peak(each.analysis, most_bytes); finding.status == CheckStatus::fail) {
      auto at_driver = analysis.driver ? judge_peak(*analysis.driver, most_bytes) : finding;
      return at_driver.status == CheckStatus::fail ? at_driver : finding;
    }
  }
  if (analysis.driver) {
    auto finding = judge_peak(*analysis.driver, most_bytes);
    if (finding.status == CheckStatus::fail || !profile.has_gap(model::View::driver)) return finding;
  }
  if (const auto used = analysis.gpu->outside.peak_used_bytes.value_or(0); used > most_bytes) {
    return {CheckStatus::fail,
            fmt::format("NVML saw the job use {}, including its CUDA contexts, and --max-peak allows {}.",
                        format_bytes(used), format_bytes(most_bytes))};
  }
  return {
      CheckStatus::incomplete,
      "The peak is not known: the tracer missed all or part of the job, and NVML's samples can miss a brief spike."};
}

}  // namespace

std::optional<FailedPart> find_failure(const RunProfile& profile, const GpuAnalysis& analysis) {
  const auto* first = analysis.pools.empty() ? nullptr : &analysis.pools.front();
  if (first != nullptr && !first->analysis.out_of_memory.empty() &&
      !(first->analysis.out_of_memory.back().survived && died_outside_pools(profile, analysis)))
    return FailedPart{&first->analysis, first->profile, first};
  if (!analysis.driver || analysis.driver->out_of_memory.empty() ||
      pool_that_coped(profile, analysis, analysis.driver->out_of_memory) != nullptr)
    return std::nullopt;
  return FailedPart{&*analysis.driver, &profile.driver, nullptr};
}

GpuFindings judge_gpu(const RunProfile& profile, const GpuAnalysis& analysis, std::optional<std::uint64_t> max_peak) {
  GpuFindings findings{judge_running_out(profile, analysis), judge_leaks(profile, analysis)};
  if (analysis.crash) findings.crash = judge_crash(*analysis.crash, profile.run, profile.driver.sites);
  findings.card = judge_card(profile, analysis);
  findings.spill = judge_spill(profile, analysis);
  if (max_peak) findings.peak = judge_peak_of_job(profile, analysis, *max_peak);
  // Once the arrays are seen, the preallocation matters only to the gate.
  const bool fails_gate = findings.peak && findings.peak->status == CheckStatus::fail;
  if (analysis.driver && (find_pool(analysis, model::Pool::jax) == nullptr || fails_gate))
    findings.jax_preallocation = judge_jax_preallocation(profile, analysis);
  if (findings.jax_preallocation && find_pool(analysis, model::Pool::jax) == nullptr &&
      findings.out_of_memory.status == CheckStatus::pass)
    findings.out_of_memory = {CheckStatus::skip, "No refused request was seen, but JAX's pool was not recorded."};
  return findings;
}

std::optional<measure::SteadyGrowth> find_host_growth(const RunProfile& profile) {
  const auto& host = profile.run.host;
  if (host.ends.empty()) return std::nullopt;
  // Before its first use of a GPU, a job imports its libraries and loads its data.
  auto start = Seconds::max();
  for (const auto& [place, device] : profile.driver.recording.devices) {
    if (!device.events.empty()) start = std::min(start, device.events.front().time);
  }
  const auto first = start == Seconds::max() ? 0 : std::ranges::lower_bound(host.ends, start) - host.ends.begin();
  auto last = std::ssize(host.ends);
  if (!profile.run.job.is_running) {
    const auto teardown = std::ranges::lower_bound(host.ends, host.ends.back() - longest_teardown) - host.ends.begin();
    last = std::max_element(host.floors.begin() + teardown, host.floors.end()) - host.floors.begin() + 1;
  }
  if (first >= last) return std::nullopt;
  const auto growth = measure::find_steady_growth({host.floors.begin() + first, host.floors.begin() + last},
                                                  {host.ends.begin() + first, host.ends.begin() + last});
  if (!growth || growth->bytes < least_host_growth_bytes || growth->duration() < least_host_growth_duration)
    return std::nullopt;
  return may_be_warm_up(profile, *growth) ? std::nullopt : growth;
}

std::optional<Finding> judge_host_memory(const RunProfile& profile) {
  const auto& host = profile.run.host;
  const auto growth = find_host_growth(profile);
  const bool was_killed = host.ended_by_oom_killer.is(true);
  if (!growth && !was_killed) return std::nullopt;
  auto message =
      fmt::format("{}The job held up to {} of host memory",
                  was_killed ? "The host ran out of memory, and its OOM killer ended a process of the job. " : "",
                  format_bytes(host.peak_bytes.value_or(0)));
  if (growth) {
    message +=
        fmt::format(", which grew steadily by {} for {}", describe_rate({.bytes_per_second = growth->bytes_per_second}),
                    format_duration(growth->duration()));
  }
  return Finding{CheckStatus::warn, message + '.',
                 growth ? "Look for results that the job keeps on the host. A heap profiler, such as memray or "
                          "heaptrack, names the line."
                        : "Raise the job's memory limit, or use fewer data-loading workers."};
}

}  // namespace gpuinfo::job::diagnose
