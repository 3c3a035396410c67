// The rules that turn a memory test's result into checks.

#include <algorithm>
#include <bit>

#include <fmt/format.h>

#include "core/checks/memtest.hpp"
#include "core/remedies.hpp"
#include "core/text.hpp"
#include "diagnostics/memtest/memtest.hpp"

namespace gpuinfo::memtest {
namespace {

// A run that could allocate less than this share of what it meant to test is incomplete.
constexpr double least_share_of_intent = 0.9;

// A rate above this multiple of the DRAM's peak voids the run. The margin allows for memory that is overclocked past
// what the driver reports.
constexpr double implausible_share_of_peak = 1.25;

std::string test_again() {
  return remedies::or_tell_provider(
      "Reset the GPU and run gpuinfo memtest --level standard. If errors return, replace the card.");
}

std::string describe_likely_kind(const Result& result) {
  const auto kind = result.likely_kind();
  if (kind <= FaultKind::injected) return "";
  const auto& error = *std::ranges::find(result.outcome.errors, kind, &WordError::kind);
  const auto offset = fmt::format("offset {:#x}", error.mismatch.word * word_bytes);
  switch (kind) {
    case FaultKind::aliasing:
      return fmt::format(" Likely aliasing: {} held the data of offset {:#x}.", offset,
                         error.partner_word.value_or(0) * word_bytes);
    case FaultKind::stuck_bit:
      return fmt::format(" Likely a stuck bit: bit {} at {} stays wrong when written again.",
                         std::countr_zero(error.mismatch.expected ^ error.mismatch.actual), offset);
    case FaultKind::retention: return fmt::format(" Likely weak retention: {} lost its value while idle.", offset);
    case FaultKind::transfer:
      return fmt::format(" Likely a bad transfer, not a bad cell: {} was right when read again.", offset);
    default:
      return fmt::format(" Likely intermittent: {} held a wrong value, but stores new values correctly.", offset);
  }
}

std::optional<Check> check_data(const Result& result, bool verified) {
  const auto id = checks::memtest_data;
  const auto& outcome = result.outcome;
  const auto injected = outcome.verification.injected_found;
  if (outcome.error_count == 0) {
    if (!verified || outcome.verification.planned_words == 0) return std::nullopt;
    return Check{id, CheckStatus::pass,
                 fmt::format("No errors in {:.0f} sweeps of {} of GPU memory{}.", outcome.sweeps(),
                             format_bytes(result.coverage.tested_bytes),
                             outcome.ending == Ending::time_up ? ", ended by --duration" : "")};
  }
  if (outcome.error_count == injected) {
    return Check{
        id, CheckStatus::fail,
        fmt::format("The memory test found {}, all of them injected on purpose. They say nothing against the card.",
                    format_count(injected, "error")),
        "", true};
  }
  return Check{
      id, CheckStatus::fail,
      fmt::format("{}{}.{}", format_count(outcome.error_count, "memory error"),
                  injected > 0 ? fmt::format(", of which {} injected", injected) : "", describe_likely_kind(result)),
      test_again()};
}

// Why the absence of errors would prove nothing.
std::optional<std::string> doubt(const Result& result) {
  const auto& verification = result.outcome.verification;
  if (!verification.counts_agree) {
    return fmt::format("The GPU verified {} words, but the memory test planned {}.", verification.verified_words,
                       verification.planned_words);
  }
  if (verification.canary_seen == false) return "The memory test did not see a bit that it had flipped itself.";
  if (verification.injected_found != verification.injected) {
    return fmt::format("The memory test found only {} of {} injected flips.", verification.injected_found,
                       verification.injected);
  }
  for (const auto& [memory, found] : result.outcome.on_chip) {
    if (!found.all_verified)
      return fmt::format("The test of {} skipped words, or missed a bit that it had flipped itself.", name_of(memory));
  }
  const auto rate = result.bytes_per_second().value_or(0);
  if (result.peak_bytes_per_second && rate > implausible_share_of_peak * *result.peak_bytes_per_second) {
    return fmt::format(
        "The memory test ran at {}, which is more than this memory can deliver, so its reads cannot all have come from "
        "DRAM.",
        format_rate(rate));
  }
  return std::nullopt;
}

Check check_coverage(const Result& result, bool in_mig_instance) {
  const auto id = checks::memtest_coverage;
  const auto& [budget, intended, tested, chosen_by_user] = result.coverage;
  const auto shares = fmt::format(
      "{} of the free memory and {} of {}", format_percent(ratio(tested, budget.free_bytes)),
      format_percent(ratio(tested, budget.total_bytes)), in_mig_instance ? "this MIG instance's memory" : "the total");
  if (ratio(tested, intended) < least_share_of_intent) {
    return {id, CheckStatus::incomplete, fmt::format("The memory test could allocate only {}.", shares),
            "Test again when nothing else uses the GPU."};
  }
  if (chosen_by_user || budget.neighbour == load::Neighbour::none)
    return {
        id, CheckStatus::pass,
        fmt::format("The memory test covered {}{}.", shares, budget.is_host_memory ? ", which is the host's RAM" : "")};
  const auto status = budget.neighbour == load::Neighbour::unknown ? CheckStatus::incomplete
                      : budget.beside_job()                        ? CheckStatus::warn
                                                                   : CheckStatus::pass;
  return {id, status,
          fmt::format("The memory test covered only {}, because {}. It left {} untested.", shares,
                      load::describe(budget.neighbour), format_bytes(saturating_subtract(budget.total_bytes, tested))),
          budget.beside_job() ? "Test again when the GPU is idle, or take more with gpuinfo memtest --size." : ""};
}

std::optional<Check> check_on_chip(OnChip memory, const OnChipFindings& found) {
  const auto id = std::array{checks::memtest_shared_memory, checks::memtest_registers, checks::memtest_cache}.at(
      static_cast<std::size_t>(memory));
  if (found.bad_words > 0) {
    return Check{
        id, CheckStatus::fail,
        fmt::format("{} in {}, the first {} SM {}.", format_count(found.bad_words, "error"), name_of(memory),
                    memory == OnChip::l2 ? "read by" : "in", found.errors.empty() ? 0 : found.errors.front().sm),
        test_again()};
  }
  if (!found.all_verified) return std::nullopt;
  if (memory == OnChip::l2)
    return Check{id, CheckStatus::pass,
                 fmt::format("No errors in L2, in windows of {}.", format_bytes(found.bytes_each))};
  const auto tested = fmt::format("No errors in {} of {} on each of {}", format_bytes(found.bytes_each),
                                  name_of(memory), format_count(found.sms_tested, "SM"));
  if (found.sms_tested >= found.sm_count) return Check{id, CheckStatus::pass, tested + "."};
  return Check{id, CheckStatus::warn, fmt::format("{}, but the GPU has {}.", tested, found.sm_count),
               "Test again outside MPS, on an idle GPU."};
}

}  // namespace

std::vector<Check> judge(const Result& result, const node::Identity& gpu) {
  const auto& outcome = result.outcome;
  const auto reason_to_doubt = doubt(result);
  const bool finished = outcome.ending != Ending::not_yet;

  std::vector<Check> checks;
  if (auto data = check_data(result, finished && !reason_to_doubt)) checks.push_back(*std::move(data));
  for (const auto& [memory, found] : outcome.on_chip) {
    if (auto check = check_on_chip(memory, found)) checks.push_back(*std::move(check));
  }
  if (finished && outcome.verification.planned_words > 0) checks.push_back(check_coverage(result, gpu.is_mig_instance));

  const auto id = checks::memtest_verification;
  if (reason_to_doubt) {
    checks.push_back(
        {id, CheckStatus::incomplete, *reason_to_doubt, "Run gpuinfo memtest --self-test, and test again."});
  } else if (!outcome.never_run.empty()) {
    checks.push_back({id, CheckStatus::incomplete,
                      fmt::format("The memory test had no time for {}.", join(outcome.never_run, ", ")),
                      "Allow more time with --duration."});
  } else if (!finished) {
    checks.push_back({id, CheckStatus::incomplete,
                      outcome.progress.test.empty()
                          ? "The memory test did not begin."
                          : fmt::format("The memory test ended early, in {}, after {}.", outcome.progress.test,
                                        format_count(static_cast<std::uint64_t>(outcome.sweeps()), "sweep")),
                      "", true});
  } else if (outcome.verification.planned_words > 0) {
    checks.push_back(
        {id, CheckStatus::pass, "The memory test compared every planned word, and detected a planted bit flip."});
  }
  return checks;
}

}  // namespace gpuinfo::memtest
