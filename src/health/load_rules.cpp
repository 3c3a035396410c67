// Judges the counters and telemetry that the load harness collected for a GPU.

#include <algorithm>

#include <fmt/format.h>

#include "core/checks/load.hpp"
#include "core/text.hpp"
#include "health/finding.hpp"
#include "health/rules.hpp"

namespace gpuinfo::health {
namespace {

// Three seconds of samples, consecutive or not. That much hardware throttling is a fault however long the run is.
constexpr std::uint64_t samples_of_lasting_slowdown = 30;

Reading<std::uint64_t> rise(const Reading<std::uint64_t>& before, const Reading<std::uint64_t>& after) {
  if (auto unknown = first_unknown(before, after)) return *std::move(unknown);
  return saturating_subtract(*after, *before);
}

Check check_ecc_under_load(const node::Ecc& before, const node::Ecc& after) {
  const auto id = checks::load_ecc;
  const auto corrected = rise(before.corrected, after.corrected);
  const auto uncorrected = rise(before.uncorrected, after.uncorrected);
  if (uncorrected && *uncorrected > 0) {
    return {id, fail, fmt::format("{} occurred during the run.", format_count(*uncorrected, "uncorrectable ECC error")),
            remedies::replace_if_repeated};
  }
  if (corrected && *corrected > 0 && !uncorrected.failed()) {
    return {id, warn, fmt::format("ECC corrected {} during the run.", format_count(*corrected, "error")),
            or_tell_provider(
                "No data was lost. If every run adds errors, the memory is failing: plan to replace the card.")};
  }
  if (const auto unknown = first_unknown(uncorrected, corrected)) return not_checked(id, *unknown);
  return {id, pass, "No ECC error occurred during the run."};
}

Check check_remapping_under_load(const Reading<node::RowRemapping>& before, const Reading<node::RowRemapping>& after) {
  const auto id = checks::load_row_remapping;
  if (const auto unknown = first_unknown(before, after)) return not_checked(id, *unknown);
  if (*before == *after) return {id, pass, "No memory row was remapped during the run."};
  if (after->failed && !before->failed)
    return {id, fail, "A memory row went bad during the run, and could not be remapped.", replace_card};
  return {id, fail, "The driver marked a bad memory row for remapping during the run.",
          or_tell_provider("Reset the GPU, so that the remapping takes effect, and test again.")};
}

Check check_retirement_under_load(const Reading<node::RetiredPages>& before, const Reading<node::RetiredPages>& after) {
  const auto id = checks::load_retired_pages;
  if (const auto unknown = first_unknown(before, after)) return not_checked(id, *unknown);
  if (after->count <= before->count && (before->pending || !after->pending))
    return {id, pass, "No memory page was retired during the run."};
  return {id, fail, "The driver retired a bad memory page during the run.",
          or_tell_provider("Reset the GPU, so that the retirement takes effect, and test again.")};
}

std::optional<Check> check_recovery_under_load(const Reading<node::Recovery>& before,
                                               const Reading<node::Recovery>& after) {
  const auto id = checks::load_recovery;
  if (before && needs_reset_or_reboot(*before))
    return Check{id, fail, fmt::format("Before the run, the driver was already asking for {}.", describe(*before)),
                 see_passive_check, true};
  if (after.failed()) return not_checked(id, after.unknown());
  if (!after || !needs_reset_or_reboot(*after)) return std::nullopt;
  return Check{id, fail, fmt::format("During the run, the driver began to ask for {}.", describe(*after)),
               see_passive_check};
}

Finding judge_slowdown_counts(const node::SlowdownCounts& counts, const std::vector<std::string>& names,
                              bool holds_target) {
  const auto seen = fmt::format("The GPU was throttled in {} of {} (throttle reasons: {}).",
                                std::max(counts.hardware, counts.software_thermal),
                                format_count(counts.samples, "sample"), join(names, ", "));
  const auto& remedy = counts.power_brake > 0 ? check_power_supply : cool;
  // The driver also sets the HW slowdown throttle reason briefly while clocks change, so one sample of it proves
  // nothing. One sample of HW thermal slowdown or of the power brake is already a fault.
  const bool lasted =
      counts.hardware >= 2 && (2 * counts.hardware > counts.samples || counts.hardware >= samples_of_lasting_slowdown);
  if (counts.hardware_thermal > 0 || counts.power_brake > 0 || lasted) return {fail, seen, remedy};
  if (counts.hardware >= 2 || (counts.software_thermal > 0 && !holds_target)) return {warn, seen, remedy};
  if (counts.software_thermal > 0)
    return {pass, "The GPU lowered its clocks to hold its target temperature, which is normal for this card."};
  return {pass, counts.power_cap > 0 ? "Only the power cap lowered the clocks, which is normal under load."
                                     : "No lasting throttling was seen under load."};
}

Check check_slowdown_under_load(const node::SlowdownCounts& counts, bool holds_target) {
  const auto rule = [&](const std::vector<std::string>& names) {
    return judge_slowdown_counts(counts, names, holds_target);
  };
  return unless_gap(apply(checks::load_slowdown, counts.names(), rule), counts.gap);
}

Check check_heat_under_load(const node::SensorSummary& celsius, const Reading<double>& slowdown_celsius,
                            std::optional<double> stop_celsius) {
  const auto id = checks::load_temperature;
  const auto peak = celsius.peak();
  if (!peak) return not_checked(id, {peak.reason(), peak.failed() || stop_celsius.has_value()});
  const auto reached = fmt::format("The GPU reached {:.0f} C", *peak);
  if (slowdown_celsius && *peak >= *slowdown_celsius)
    return {id, fail, fmt::format("{}, and its slowdown threshold is {:.0f} C.", reached, *slowdown_celsius), cool};
  if (stop_celsius && *peak >= *stop_celsius)
    return {id, incomplete, fmt::format("{}, and --max-temperature is {:.0f} C.", reached, *stop_celsius), cool, true};
  if (slowdown_celsius.failed()) return not_checked(id, slowdown_celsius.unknown());
  if (!slowdown_celsius && !stop_celsius)
    return unless_gap({id, skip, reached + ", but the card reports no temperature limit."}, celsius.gap());
  const auto limit = stop_celsius ? *stop_celsius : *slowdown_celsius;
  return unless_gap({id, pass, fmt::format("{}, and the limit is {:.0f} C.", reached, limit)}, celsius.gap());
}

}  // namespace

std::vector<Check> check_conditions(const node::Conditions& conditions, const LoadLimits& limits) {
  const auto& [before, after, telemetry, beside_job] = conditions;
  std::vector checks{check_ecc_under_load(before.details.ecc, after.details.ecc),
                     check_remapping_under_load(before.health.rows, after.health.rows)};
  // Only cards before Ampere retire pages.
  if (auto pages = check_retirement_under_load(before.health.retired_pages, after.health.retired_pages);
      pages.status != skip)
    checks.push_back(std::move(pages));
  if (auto recovery = check_recovery_under_load(before.health.recovery, after.health.recovery))
    checks.push_back(*std::move(recovery));
  checks.push_back(check_slowdown_under_load(telemetry.whole().slowdowns,
                                             holds_thermal_target(before, telemetry.whole().celsius.peak())));
  checks.push_back(
      check_heat_under_load(telemetry.whole().celsius, before.details.power.slowdown_celsius, limits.stop_celsius));
  checks.push_back(check_xids_under_load(conditions, limits));
  for (auto& check : checks) check.routine = true;
  return checks;
}

std::optional<Check> check_earlier_faults(CheckId id, const node::Gpu& before) {
  const auto& uncorrected = before.details.ecc.uncorrected;
  const auto& rows = before.health.rows;
  const auto& pages = before.health.retired_pages;
  const bool had_errors = uncorrected && *uncorrected > 0;
  if (!had_errors && !(rows && (rows->pending || rows->failed)) && !(pages && pages->pending)) return std::nullopt;
  return Check{
      id, warn,
      fmt::format("Before this test, the driver had already recorded {}.",
                  had_errors ? format_count(*uncorrected, "uncorrectable ECC error") : "a bad memory row or page"),
      see_passive_check};
}

}  // namespace gpuinfo::health
