// The rules of `burn`. The harness judges throttling, heat, ECC and Xids.

#include <algorithm>

#include <fmt/format.h>

#include "core/checks/burn.hpp"
#include "core/remedies.hpp"
#include "core/statistics.hpp"
#include "core/text.hpp"
#include "diagnostics/burn/burn.hpp"
#include "health/rules.hpp"

namespace gpuinfo::burn {
namespace {

// A card leaks more current as it warms up, so at the power limit a healthy card loses a few percent of its rate.
constexpr double allowed_sag = 0.15;
// Each GPC has its own clock, and those of a healthy chip are a few percent apart.
constexpr double allowed_sm_lag = 0.15;
constexpr Seconds least_time_for_rates{5};

std::string repeating_command(const Result& result, const node::Identity& gpu, Unit unit) {
  const auto& options = result.options;
  auto command =
      fmt::format("gpuinfo burn -d {} --seed {}", gpu.uuid ? gpu.uuid->text : "all", format_hex(options.seed));
  std::vector<std::string> names;
  names.reserve(options.units.size());
  for (const auto each : options.units) names.emplace_back(name_of(each));
  if (!names.empty()) command += " --units " + join(names, ",");
  if (options.duration > Seconds{}) command += fmt::format(" --duration {:g}s", options.duration.count());
  if (options.without_wgmma) command += " --no-wgmma";
  if (options.injected > 0) command += fmt::format(" --inject {}", options.injected);
  return fmt::format("Repeat the burn with {}, or load only the failing unit with --units {}.", command, name_of(unit));
}

Check report_errors(const Result& result, const node::Identity& gpu) {
  const auto& findings = result.findings;
  const auto real = std::ranges::find(findings.errors, false, &WrongResult::is_injected);
  const auto& first = real != findings.errors.end() ? *real : findings.errors.front();
  const auto wrong_sms = static_cast<std::uint64_t>(
      std::ranges::count_if(result.sms, [](const SmRecord& sm) { return sm.error_count > 0; }));
  const auto who =
      first.witness == Witness::memory ? fmt::format("SM {} read a wrong word from memory", first.sm)
      : first.witness == Witness::no_majority
          ? fmt::format("The SMs disagree in {}, with no majority; for example SM {}", first.unit_name(), first.sm)
          : fmt::format("SM {} computed wrongly in {}", first.sm, first.unit_name());
  auto message = fmt::format("{}: got {}, expected {}. In all, {} on {} of {} SMs.", who, format_hex(first.actual),
                             format_hex(first.expected), format_count(findings.error_count, "wrong result"), wrong_sms,
                             result.sm_count);
  if (first.moved_to_sm)
    message += fmt::format(" That block was preempted and finished on SM {}, which may be the faulty one instead.",
                           *first.moved_to_sm);
  if (findings.injected_found == findings.error_count)
    return {checks::burn_results, CheckStatus::fail, message + " All were injected.",
            repeating_command(result, gpu, first.unit)};
  const std::string advice =
      first.witness == Witness::memory ? "Run gpuinfo memtest too."
      : wrong_sms == result.sm_count
          ? remedies::or_tell_provider(
                "Errors on every SM point to the clocks, the power or the driver. Undo any overclocking.")
          : remedies::or_tell_provider("If the error recurs, take the GPU out of service.");
  return {checks::burn_results, CheckStatus::fail, message, repeating_command(result, gpu, first.unit) + " " + advice};
}

// An incomplete check if the absence of wrong results would prove nothing.
std::optional<Check> check_doubts(const Result& result) {
  const auto doubt = [](std::string message, std::string remedy = "Run gpuinfo burn --self-test, and burn again.") {
    return Check{checks::burn_coverage, CheckStatus::incomplete, std::move(message), std::move(remedy)};
  };
  const auto& findings = result.findings;
  if (!result.is_finished) {
    auto check = doubt(fmt::format("The burn ended early, after {}.", format_duration(result.elapsed)), "");
    check.incidental = true;
    return check;
  }
  if (findings.broken_rounds > 0)
    return doubt(fmt::format("In {} of the burn, a thread block did not report its results.",
                             format_count(findings.broken_rounds, "round")));
  for (const auto& unit : result.units) {
    if (!unit.is_available && !result.options.units.empty())
      return doubt(fmt::format("This GPU, or this build's code for it, has no {}.", name_of(unit.unit)),
                   "Leave that unit out of --units.");
    if (unit.is_available && unit.sm_count < result.sm_count) {
      return doubt(
          fmt::format("The burn of {} reached only {} of {} SMs.", name_of(unit.unit), unit.sm_count, result.sm_count),
          "Burn again outside MPS, on an idle GPU.");
    }
    if (unit.is_available && !unit.saw_planted_fault)
      return doubt(fmt::format("The burn missed a fault that it had planted in {}, so a pass cannot be trusted.",
                               name_of(unit.unit)));
  }
  if (std::ranges::none_of(result.units, &UnitRecord::is_available))
    return doubt("The burn could run no unit on this GPU.");
  if (findings.injected_found < findings.injected || findings.saw_planted_memory_fault == false)
    return doubt("The burn missed a fault that it had planted, so a pass cannot be trusted.");
  return std::nullopt;
}

Check check_coverage(const Result& result) {
  std::vector<std::string> missing;
  for (const auto& unit : result.units) {
    if (!unit.is_available) missing.emplace_back(name_of(unit.unit));
  }
  if (!missing.empty())
    return {
        checks::burn_coverage, CheckStatus::warn,
        fmt::format("This build's code for this GPU has no {}, so the burn did not test that.", join(missing, " or ")),
        "Use a gpuinfo that was built for this GPU's architecture, with a recent CUDA toolkit. No build can test "
        "Volta's tensor cores."};
  return {checks::burn_coverage, CheckStatus::pass,
          "Each unit ran on every SM, and the burn detected a planted flip of each unit's lowest bit."};
}

Check check_sag(const Result& result) {
  const auto id = checks::burn_rate;
  const auto first = result.timeline.first.operations.per_second();
  const auto last = result.timeline.last.operations.per_second();
  if (const auto unknown = first_unknown(first, last)) return not_checked(id, *unknown);
  const auto figures =
      fmt::format("{} in the first seconds and {} in the last", format_flops(*first), format_flops(*last));
  if (*last >= (1 - allowed_sag) * *first)
    return {id, CheckStatus::pass, fmt::format("The tensor rate held: {}.", figures)};
  return {id, CheckStatus::warn,
          fmt::format("The tensor rate sagged by {}: {}.", format_percent(1 - (*last / *first)), figures),
          remedies::or_tell_provider("Check the fans and the air flow.")};
}

// GeForce cards never reach NVML's maximum clock, but do exceed their rated clock. So the lower of the two bounds
// counts.
Check check_clock(const Power& power, const node::Identity& gpu) {
  const auto id = checks::burn_clock;
  const auto reached = power.light_load_hertz.peak();
  if (!reached) return not_checked(id, {"no light load ran without throttling"});
  if (!power.highest_sm_hertz) return not_checked(id, power.highest_sm_hertz.unknown());
  const auto due = std::min(0.8 * *power.highest_sm_hertz,
                            power.rated_sm_hertz > 0 ? 0.95 * power.rated_sm_hertz : *power.highest_sm_hertz);
  const auto figures = fmt::format("Under a light load the SMs reached {:.0f} MHz of a possible {:.0f} MHz",
                                   *reached / 1e6, *power.highest_sm_hertz / 1e6);
  if (*reached >= due) return {id, CheckStatus::pass, figures + "."};
  return {id, CheckStatus::warn, figures + ", with no throttle reason to explain it. The clock is locked or stuck.",
          health::remedy_for_stuck_clock(gpu)};
}

Check check_sm_speeds(const Result& result) {
  const auto id = checks::burn_sm_speed;
  std::vector<double> times(result.sms.size());
  std::ranges::transform(result.sms, times.begin(), [](const SmRecord& sm) { return sm.tensor_time.count(); });
  if (times.size() < 3 || median(times) <= 0) return not_checked(id, {"too few SMs were timed together"});
  const auto slowest = std::ranges::max(result.sms, {}, &SmRecord::tensor_time);
  const auto lag = 1 - (median(times) / slowest.tensor_time.count());
  const auto message =
      fmt::format("The slowest SM, number {}, was {} behind the median.", slowest.sm, format_percent(lag));
  if (lag <= allowed_sm_lag) return {id, CheckStatus::pass, message};
  return {id, CheckStatus::warn, message,
          remedies::or_tell_provider(
              "A slow SM delays every kernel that uses it. Reset the GPU, and replace it if the SM stays slow.")};
}

bool has_own_rates(const Result& result) {
  return result.is_finished && !result.shares_gpu && result.options.duration >= least_time_for_rates;
}

}  // namespace

std::vector<Check> judge(const Result& result, const node::Identity& gpu) {
  std::vector<Check> checks;
  const auto doubt = check_doubts(result);
  if (result.findings.error_count > 0) {
    checks.push_back(report_errors(result, gpu));
  } else if (!doubt) {
    const auto count = static_cast<std::uint64_t>(std::ranges::count_if(result.units, &UnitRecord::is_available));
    checks.push_back({checks::burn_results, CheckStatus::pass,
                      fmt::format("The burn found no wrong result in {} on each of {} SMs.",
                                  format_count(count, "unit"), result.sm_count)});
  }
  checks.push_back(doubt ? *doubt : check_coverage(result));
  if (result.options.duration <= Seconds{} || !result.is_finished) return checks;
  if (has_own_rates(result)) {
    append(checks, {check_sag(result), check_sm_speeds(result), check_clock(result.power, gpu)});
  } else {
    checks.push_back(not_checked(checks::burn_rate, {result.shares_gpu ? "another process also used the GPU"
                                                                       : "that needs a burn of at least 5 s"}));
  }
  return checks;
}

std::optional<Check> check_against_siblings(const Result& own, const std::vector<const Result*>& identical,
                                            double allowed_gap) {
  std::vector<double> rates;
  for (const auto* other : identical) {
    if (has_own_rates(*other) && other->leading_flops()) rates.push_back(*other->leading_flops());
  }
  const auto rate = own.leading_flops();
  if (rates.empty() || !has_own_rates(own) || !rate) return std::nullopt;
  const auto message = fmt::format("This GPU's tensor rate is {}, and the median of the node's identical GPUs is {}.",
                                   format_flops(*rate), format_flops(median(rates)));
  if (*rate >= (1 - allowed_gap) * median(rates)) return Check{checks::burn_outlier, CheckStatus::pass, message};
  return Check{checks::burn_outlier, CheckStatus::warn, message,
               "Compare the GPUs' power limits and temperatures with gpuinfo info -v."};
}

}  // namespace gpuinfo::burn
