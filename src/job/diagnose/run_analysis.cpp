#include "job/diagnose/run_analysis.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>

#include <fmt/format.h>

#include "job/diagnose/advice.hpp"
#include "job/diagnose/driver_diagnosis.hpp"

namespace gpuinfo::job::diagnose {
namespace {

std::optional<std::uint64_t> size_of(const model::RunGpu& gpu) {
  return gpu.total_bytes > 0 ? std::optional{gpu.total_bytes} : std::nullopt;
}

PytorchAnalysis analyze_process(const model::PytorchProcess& process, const Profile& profile, const model::RunGpu& gpu,
                                int place, Resolution resolution) {
  PytorchAnalysis result{&process, &profile, analyze(profile, place, size_of(gpu), gpu.outside.at_failures, resolution),
                         Unknown{"PyTorch's counters were not saved"}};
  if (!process.peaks.contains(place)) return result;
  // Take the larger peak: the history misses what it dropped when it wrapped, and the counters miss what came before a
  // reset_peak_memory_stats().
  const auto& counted = process.peaks.at(place);
  auto& analysis = result.analysis;
  analysis.peak_requested_bytes = std::max(analysis.peak_requested_bytes.value_or(0), counted.requested_bytes);
  analysis.peak_reserved_bytes = std::max(analysis.peak_reserved_bytes.value_or(0), counted.reserved_bytes);
  result.peak_allocated_bytes = counted.allocated_bytes;
  return result;
}

// A sort key. The first rank to run out of memory comes first, since the others' failures often follow from it. Ties go
// to the higher peak.
std::pair<Seconds, std::uint64_t> precedence_of(const PytorchAnalysis& each, int place) {
  const auto& events = each.profile->recording.devices.at(place).events;
  const auto failure = std::ranges::find(events, model::Action::out_of_memory, &model::TraceEvent::action);
  return {failure != events.end() ? failure->time : Seconds::max(), ~each.analysis.peak_requested_bytes.value_or(0)};
}

// The most that the process's tensors held during the driver view's peak, found by replaying the events backwards from
// the final state.
std::uint64_t tensors_during(const PytorchAnalysis& each, int place, Seconds start, Seconds end) {
  const auto& events = each.profile->recording.devices.at(place).events;
  if (events.empty() || events.front().time > end)
    return each.analysis.coverage == Coverage::whole ? 0 : each.analysis.peak_requested_bytes.value_or(0);
  auto bytes = each.analysis.at_end.requested_bytes;
  std::uint64_t most = 0;
  for (const auto& event : std::views::reverse(events)) {
    if (event.time <= end) most = std::max(most, bytes);
    if (event.time < start) break;
    if (event.action == model::Action::allocate) bytes = saturating_subtract(bytes, event.bytes);
    if (event.action == model::Action::free) bytes += event.bytes;
  }
  return most;
}

PeakLedger ledger_of(const RunProfile& profile, const GpuAnalysis& analysis, const Analysis& driver) {
  const auto requested = driver.peak_requested_bytes.value_or(0);
  std::uint64_t in_pytorch = 0;
  for (const auto& use : driver.sites)
    in_pytorch += model::is_pytorchs_allocator(profile.driver.recording, use.stack) ? use.bytes_at_peak : 0;
  PeakLedger ledger{.other_requests_bytes = requested - in_pytorch};
  for (const auto& each : analysis.pytorch)
    ledger.tensors_bytes += tensors_during(each, analysis.place, driver.peak_start, driver.peak_end);
  ledger.tensors_bytes = std::min(ledger.tensors_bytes, in_pytorch);
  const bool is_divided = !analysis.pytorch.empty() && !profile.has_gap(model::View::pytorch);
  (is_divided ? ledger.pytorch_cache_bytes : ledger.pytorch_undivided_bytes) = in_pytorch - ledger.tensors_bytes;

  // NVML's samples may have missed the peak. The overhead is still at least the smallest that any sample showed.
  const auto& outside = analysis.gpu->outside;
  ledger.context_and_rest_bytes = outside.peak_used_bytes.and_then([&](std::uint64_t used) -> Reading<std::uint64_t> {
    if (used <= requested && !outside.least_unrequested_bytes) return Unknown{"the job was too brief to sample"};
    return std::max(saturating_subtract(used, requested), outside.least_unrequested_bytes.value_or(0));
  });
  ledger.total_bytes = requested + ledger.context_and_rest_bytes.value_or(0);
  return ledger;
}

// XLA preallocates a whole percentage of the GPU's memory as one block.
std::optional<Finding> judge_jax_preallocation(const RunProfile& profile, const GpuAnalysis& analysis) {
  const auto& recording = profile.driver.recording;
  const auto card = analysis.gpu->total_bytes;
  for (const auto& event : recording.devices.at(analysis.place).events) {
    const auto percent = 100 * ratio(event.bytes, card);
    if (event.action != model::Action::allocate || percent < 4.5 ||
        std::abs(percent - std::round(percent)) > 100 * ratio(4 * MiB, card) ||
        !model::passes_through(recording, event.stack, {"xla_cuda_plugin", "/jaxlib/", "/jax_plugins/"}))
      continue;
    return Finding{CheckStatus::warn,
                   fmt::format("JAX preallocated {}, {:.0f}% of the card. So the peak does not show what its arrays "
                               "need, and the tracer cannot see JAX run out of memory.",
                               format_bytes(event.bytes), percent),
                   "Set XLA_PYTHON_CLIENT_PREALLOCATE=false to see what the arrays need, or "
                   "XLA_PYTHON_CLIENT_MEM_FRACTION=0.5 to leave others half of the card."};
  }
  return std::nullopt;
}

Finding titled(Finding finding, const PytorchAnalysis& each, const RunProfile& profile) {
  if (profile.pytorch.size() > 1) finding.message = each.title() + ": " + finding.message;
  return finding;
}

Finding judge_running_out(const RunProfile& profile, const GpuAnalysis& analysis) {
  const auto* first = analysis.pytorch.empty() ? nullptr : &analysis.pytorch.front();
  if (first != nullptr && first->analysis.out_of_memory_count > 0)
    return titled(judge_out_of_memory(first->analysis, first->profile->sites), *first, profile);
  if (!analysis.driver)
    return {CheckStatus::skip, "Whether memory ran out is not known: the tracer did not see this GPU."};

  const auto& refusals = analysis.driver->out_of_memory;
  const bool pytorch_coped = first != nullptr && !profile.has_gap(model::View::pytorch) && !refusals.empty() &&
                             std::ranges::all_of(refusals, [&](const OutOfMemory& each) {
                               return model::is_pytorchs_allocator(profile.driver.recording, each.request.stack);
                             });
  if (pytorch_coped) {
    return {CheckStatus::warn,
            fmt::format("The card was full: the driver refused {}, and PyTorch had to empty its cache to go on.",
                        format_count(analysis.driver->out_of_memory_count, "request")),
            "Emptying the cache is slow, and the job is close to running out of memory. Try "
            "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True."};
  }
  if (refusals.empty() && (profile.has_gap(model::View::driver) || profile.has_gap(model::View::pytorch)))
    return {CheckStatus::skip, "No refused request was seen, but a part of the job was not recorded."};
  return judge_refusals(*analysis.driver, profile.driver);
}

std::optional<Finding> judge_leaks(const RunProfile& profile, const GpuAnalysis& analysis) {
  for (const auto& each : analysis.pytorch) {
    if (const auto leak = judge_leak(each.analysis, each.profile->sites, size_of(*analysis.gpu)))
      return titled(*leak, each, profile);
  }
  if (!analysis.driver) return std::nullopt;
  return judge_leak_at_driver(*analysis.driver, profile.driver.sites, analysis.gpu->total_bytes);
}

// Applies --max-peak to what the job asked of the driver. Unlike NVML's samples, that figure is exact, and is the same
// in a container and with any driver version.
Finding judge_peak_of_job(const RunProfile& profile, const GpuAnalysis& analysis, std::uint64_t most_bytes) {
  // Under set_per_process_memory_fraction, PyTorch refuses a request that the driver never sees.
  for (const auto& each : analysis.pytorch) {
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

RunProfile::RunProfile(model::RunRecording recorded) : run{std::move(recorded)}, driver{std::move(run.driver)} {
  for (auto& process : run.pytorch) pytorch.emplace_back(std::move(process.recording));
}

bool RunProfile::has_gap(model::View view) const {
  return std::ranges::count(run.gaps, view, &model::ViewGap::view) > 0;
}

std::string PytorchAnalysis::title() const {
  return process->rank ? fmt::format("Rank {}", *process->rank) : fmt::format("PID {}", process->pid);
}

GpuAnalysis analyze(const RunProfile& profile, int place, Resolution resolution) {
  const auto& gpu = profile.run.gpus.at(static_cast<std::size_t>(place));
  GpuAnalysis analysis{place, &gpu};
  for (std::size_t i = 0; i < profile.pytorch.size(); ++i) {
    if (profile.pytorch[i].recording.devices.contains(place))
      analysis.pytorch.push_back(analyze_process(profile.run.pytorch[i], profile.pytorch[i], gpu, place, resolution));
  }
  std::ranges::sort(analysis.pytorch, {}, [place](const PytorchAnalysis& each) { return precedence_of(each, place); });
  if (profile.driver.recording.devices.contains(place)) {
    const auto& driver =
        analysis.driver.emplace(analyze(profile.driver, place, size_of(gpu), gpu.outside.at_failures, resolution));
    analysis.ledger = ledger_of(profile, analysis, driver);
  }
  return analysis;
}

std::optional<Footprint> footprint_of(const std::string& title, const RunProfile& profile,
                                      const GpuAnalysis& analysis) {
  const int index = analysis.gpu->index.value_or(analysis.place);
  if (!analysis.pytorch.empty())
    return footprint_of(title, index, analysis.pytorch.front().analysis, analysis.pytorch.front().profile->sites);
  if (analysis.driver) return footprint_of(title, index, *analysis.driver, profile.driver.sites);
  return std::nullopt;
}

GpuFindings judge_gpu(const RunProfile& profile, const GpuAnalysis& analysis, std::optional<std::uint64_t> max_peak) {
  return {judge_running_out(profile, analysis), judge_leaks(profile, analysis),
          analysis.driver ? judge_jax_preallocation(profile, analysis) : std::nullopt,
          max_peak ? std::optional{judge_peak_of_job(profile, analysis, *max_peak)} : std::nullopt};
}

}  // namespace gpuinfo::job::diagnose
