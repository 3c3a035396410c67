// Judges the Xids that occurred during a load. NVML's events give only the number, not the log line's details.

#include <algorithm>

#include <fmt/format.h>

#include "core/checks/load.hpp"
#include "health/finding.hpp"
#include "health/rules.hpp"
#include "health/xid_catalog.hpp"

namespace gpuinfo::health {
namespace {

constexpr unsigned context_switch_timeout = 109;
constexpr unsigned recovery_action_changed = 154;

Action action_under_load(unsigned xid, const node::Conditions& conditions, const LoadLimits& limits) {
  // A program that hangs can cause Xid 109. If only gpuinfo's own kernels ran, the GPU itself must have hung.
  if (xid == context_switch_timeout && !conditions.beside_job && !limits.other_code_runs) return Action::reset;
  const auto& recovery = conditions.after.health.recovery;
  if (xid == recovery_action_changed && recovery && needs_reset_or_reboot(*recovery))
    return *recovery == node::Recovery::reboot ? Action::reboot : Action::reset;
  return meaning_of_xid(xid).action;
}

}  // namespace

Check check_xids_under_load(const node::Conditions& conditions, const LoadLimits& limits) {
  const auto id = checks::load_xid;
  const auto& [counts, gap] = conditions.telemetry.xids();
  if (counts.empty()) return gap ? not_checked(id, *gap) : Check{id, pass, "No Xid during the run."};
  const auto action_of = [&](const auto& heard) { return action_under_load(heard.first, conditions, limits); };
  const auto worst =
      std::ranges::max_element(counts, {}, [&](const auto& heard) { return status_of(action_of(heard)); });
  const auto others =
      counts.size() > 1 ? fmt::format(", with {} of Xid", format_count(counts.size() - 1, "other kind")) : "";
  return unless_gap(
      {id, status_of(action_of(*worst)),
       fmt::format("Xid {} ({}) occurred during the run{}.", worst->first, meaning_of_xid(worst->first).text, others),
       remedy_for(action_of(*worst))},
      gap);
}

std::optional<unsigned> hardware_xid_among(const node::HeardXids& xids) {
  for (const auto& [number, count] : xids.counts) {
    if (ends_kernels_by_hardware_fault(number)) return number;
  }
  return std::nullopt;
}

}  // namespace gpuinfo::health
