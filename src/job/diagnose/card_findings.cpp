#include "job/diagnose/card_findings.hpp"

#include <fmt/format.h>

#include "core/text.hpp"
#include "job/diagnose/run_findings.hpp"
#include "job/diagnose/thresholds.hpp"

namespace gpuinfo::job::diagnose {
namespace {

// Kernels that are loaded on their first use can add this much to a context.
constexpr std::uint64_t most_growth_of_contexts = GiB / 2;

std::string need_text(const GpuAnalysis& analysis) {
  return analysis.need ? "It needs " + describe(*analysis.need) + '.' : "";
}

}  // namespace

std::vector<std::string> gaps_in_ledger(const model::RunRecording& run, const model::RunGpu& gpu) {
  auto gaps = run.policy.beyond_card;
  for (const auto& gap : run.gaps) {
    if (gap.view == model::View::driver) gaps.push_back(gap.message);
  }
  if (gaps.empty() && !gpu.shares_at_peak) gaps.emplace_back("The tracer did not see this GPU.");
  return gaps;
}

bool has_outgrown_card(const model::RunGpu& gpu) {
  return gpu.card.excess_bytes > thresholds::driver_margin;
}

std::optional<Finding> judge_card(const RunProfile& profile, const GpuAnalysis& analysis) {
  const auto& run = profile.run;
  const auto& gpu = *analysis.gpu;
  if (!run.policy.card_bytes) return std::nullopt;
  const auto card = format_bytes(*run.policy.card_bytes);
  if (const auto gaps = gaps_in_ledger(run, gpu); !gaps.empty() && !analysis.has_run_out()) {
    return Finding{CheckStatus::incomplete,
                   fmt::format("The limit of {} could not be enforced on all of the job. {}", card, join(gaps, " "))};
  }
  if (run.policy.spills && (gpu.card.peak_spilled_bytes > 0 || gpu.card.host_fell_short)) return std::nullopt;
  if (const auto failed = find_failure(profile, analysis);
      failed && analysis.has_run_out() && failed->analysis->out_of_memory.back().process_limit.is(true) &&
      (failed->pool == nullptr || failed->pool->recorded->pool != model::Pool::jax))
    return Finding{CheckStatus::skip, fmt::format("The job ran into a limit of its own, with room left in {}.", card)};
  if (analysis.has_run_out() && gpu.card.gpu_fell_short) {
    return Finding{CheckStatus::incomplete,
                   fmt::format("The GPU itself had less than {} for the job, so that size was not tried.", card),
                   "Use a GPU with more free memory, or add --spill."};
  }
  if (analysis.has_run_out()) {
    return Finding{CheckStatus::fail, fmt::format("The job does not fit in {}. {}", card, need_text(analysis)),
                   "To learn how much it needs in all, add --spill."};
  }
  if (has_outgrown_card(gpu)) {
    return Finding{CheckStatus::fail,
                   fmt::format("The job does not fit in {}: with the card full, it loaded kernels that took {} more.",
                               card, format_bytes(gpu.card.excess_bytes)),
                   "On a real card that fails. Leave it some room, as with "
                   "torch.cuda.set_per_process_memory_fraction(0.9)."};
  }
  if (run.job.exit_code != 0) return Finding{CheckStatus::skip, fmt::format("The job fitted in {} so far.", card)};
  if (gpu.contexts.knowledge == model::Contexts::Knowledge::approximate && analysis.need &&
      analysis.need->bytes + most_growth_of_contexts > *run.policy.card_bytes) {
    return Finding{CheckStatus::incomplete,
                   fmt::format("The job came within {} of {}, and NVML does not tell how much its contexts grew.",
                               format_bytes(most_growth_of_contexts), card)};
  }
  return Finding{CheckStatus::pass, fmt::format("The job fitted in {}.", card)};
}

std::optional<Finding> judge_spill(const RunProfile& profile, const GpuAnalysis& analysis) {
  const auto& policy = profile.run.policy;
  const auto& card = analysis.gpu->card;
  if (!policy.spills) return std::nullopt;
  const auto spilled = format_bytes(card.peak_spilled_bytes);
  if (card.host_fell_short) {
    return Finding{
        CheckStatus::warn,
        fmt::format("A request could not spill. Up to {} had, and the host could spare at most {}. {}", spilled,
                    format_bytes(policy.spill_limit_bytes), need_text(analysis)),
        "Use a host with more free memory, and a driver of CUDA 12.2 or later. Or measure a smaller size with gpuinfo "
        "fit."};
  }
  if (card.peak_spilled_bytes == 0) return Finding{CheckStatus::pass, "Nothing spilled."};
  return Finding{CheckStatus::warn,
                 fmt::format("Up to {} spilled to host memory, which slows the job. {}", spilled, need_text(analysis))};
}

}  // namespace gpuinfo::job::diagnose
