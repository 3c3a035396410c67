#include "job/fit/trial.hpp"

#include <fcntl.h>

#include <algorithm>
#include <cstdio>
#include <ranges>

#include <fmt/format.h>

#include "core/text.hpp"
#include "job/diagnose/card_findings.hpp"
#include "job/diagnose/thresholds.hpp"
#include "job/record/watch.hpp"

namespace gpuinfo::job::fit {
namespace {

using Outcome = TrialResult::Outcome;

std::vector<std::string> command_for(std::vector<std::string> words, std::uint64_t value) {
  for (auto& word : words) {
    for (auto at = word.find(placeholder); at != std::string::npos; at = word.find(placeholder, at))
      word.replace(at, placeholder.size(), std::to_string(value));
  }
  return words;
}

class CapturedOutput {
 public:
  CapturedOutput() {
    if (!file_) throw InternalError{"No temporary file can hold a trial's output.", errno_text(errno) + '.'};
    fcntl(descriptor(), F_SETFD, FD_CLOEXEC);
  }

  [[nodiscard]] int descriptor() const { return fileno(file_.get()); }

  [[nodiscard]] std::string end() const {
    constexpr off_t most_bytes = 32 * KiB;
    const auto size = std::max<off_t>(lseek(descriptor(), 0, SEEK_END), 0);
    std::string text(static_cast<std::size_t>(std::min(size, most_bytes)), '\0');
    if (pread(descriptor(), text.data(), text.size(), size - std::ssize(text)) != std::ssize(text)) return {};
    return size > most_bytes ? text.substr(text.find('\n') + 1) : text;
  }

 private:
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_{std::tmpfile(), &std::fclose};
};

// A full card also refuses what the tracer does not see, such as a kernel's code or a library's handle.
bool tells_of_full_card(std::string_view output) {
  return contains_any(output, {"CUDA error: out of memory", "CUDA_ERROR_OUT_OF_MEMORY", "cudaErrorMemoryAllocation",
                               "_ALLOC_FAILED", "CUDA out of memory"});
}

// The job got nothing more after a refusal. That tells more than its exit code, which a shell may have hidden.
bool ends_with_refusal(const diagnose::RunProfile& profile, int place) {
  const auto ends_so = [&](const diagnose::Profile& of_source) {
    if (!of_source.recording.devices.contains(place)) return false;
    const auto latest_first = std::views::reverse(of_source.recording.devices.at(place).events);
    const auto last = std::ranges::find_if(latest_first, [](const model::TraceEvent& each) {
      return each.action == model::Action::allocate || each.action == model::Action::out_of_memory;
    });
    return last != latest_first.end() && last->action == model::Action::out_of_memory;
  };
  return profile.pools.empty() ? ends_so(profile.driver) : std::ranges::any_of(profile.pools, ends_so);
}

std::string describe_end(const model::JobOutcome& job, int start_errno) {
  if (start_errno != 0) return fmt::format("\"{}\" cannot be run: {}.", job.command.front(), errno_text(start_errno));
  return job.signal ? fmt::format("It was ended by signal {}.", *job.signal)
                    : fmt::format("It exited with {}.", job.exit_code.value_or(0));
}

}  // namespace

const GpuDemand* TrialResult::fullest_gpu() const {
  const auto fullest = std::ranges::max_element(
      demands, {}, [](const auto& each) { return ratio(each.second.need.bytes, each.second.card_bytes); });
  return fullest != demands.end() ? &fullest->second : nullptr;
}

TrialResult run_trial(const TrialPlan& plan, std::uint64_t value, const node::Scope& scope,
                      const std::function<void(std::uint64_t finished_steps)>& on_progress) {
  const CapturedOutput output;
  // --card can be filled to its last byte, but on a real card the driver needs room for page tables and kernels.
  const auto withheld_bytes = std::min(diagnose::thresholds::driver_margin, plan.card_bytes.value_or(0) / 100);
  int start_errno = 0;
  bool has_stepped = false;
  const auto note_progress = [&](std::uint64_t steps) {
    has_stepped = has_stepped || steps > 0;
    on_progress(steps);
  };
  auto watched = record::watch_command(
      {.words = command_for(plan.command, value),
       .must_see_all = true,
       .on_end = [&](const model::JobOutcome&, const model::HostMemory&, int error) { start_errno = error; },
       .card_bytes = plan.card_bytes,
       .trial = record::Trial{plan.step_count, output.descriptor(), note_progress, withheld_bytes}},
      scope);
  if (watched.was_stopped) watched.recording.job.exit_code = 0;
  const diagnose::RunProfile profile{std::move(watched.recording)};
  const auto& run = profile.run;
  const bool has_failed = run.job.exit_code != 0;
  TrialResult result{.value = value,
                     .duration = run.job.duration,
                     .was_stopped = watched.was_stopped,
                     .end_of_output = output.end(),
                     .gpus = run.gpus,
                     .versions = watched.versions};

  bool is_full = has_failed && tells_of_full_card(result.end_of_output);
  bool gpu_fell_short = false;
  for (int place = 0; std::cmp_less(place, run.gpus.size()); ++place) {
    const auto analysis = analyze(profile, place);
    const auto& gpu = *analysis.gpu;
    result.demands[gpu.uuid] = demand_of(profile, analysis);
    result.demands[gpu.uuid].withheld_bytes = withheld_bytes;
    result.caught_failure =
        result.caught_failure || std::ranges::any_of(analysis.pools, [](const diagnose::PoolAnalysis& each) {
          return each.analysis.out_of_memory_count > 0;
        });
    is_full =
        is_full || analysis.has_run_out() || ends_with_refusal(profile, place) || diagnose::has_outgrown_card(gpu);
    gpu_fell_short = gpu_fell_short || gpu.card.gpu_fell_short;
    if (result.problem.empty()) result.problem = join(diagnose::gaps_in_ledger(run, gpu), " ");
  }
  if (plan.is_known_to_train && !has_stepped && result.problem.empty())
    result.problem =
        "It ended before its first step, where an earlier trial trained. A shell may have hidden its failure.";
  if (run.gpus.empty()) result.problem = "It was not seen on any selected GPU.";

  if (is_full) {
    result.outcome = plan.card_bytes && gpu_fell_short ? Outcome::runs_out_below_card : Outcome::runs_out;
  } else if (has_failed) {
    result.outcome = run.host.ended_by_oom_killer.is(true) ? Outcome::runs_out_on_host : Outcome::fails_otherwise;
    result.problem = describe_end(run.job, start_errno);
  } else if (!result.problem.empty()) {
    result.outcome = Outcome::is_unverified;
  }
  return result;
}

}  // namespace gpuinfo::job::fit
