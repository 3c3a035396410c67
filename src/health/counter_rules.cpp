#include <algorithm>
#include <array>
#include <cmath>

#include "core/checks/health.hpp"
#include "core/checks/others.hpp"
#include "health/finding.hpp"
#include "health/rules.hpp"

namespace gpuinfo::health {
namespace {

Finding judge_ecc(std::uint64_t uncorrected, const node::Ecc& ecc) {
  if (uncorrected > 0)
    return {fail,
            fmt::format("The GPU has had {} since the driver was loaded.",
                        format_count(uncorrected, "uncorrectable ECC error")),
            reset_gpu};
  return {pass, fmt::format("No uncorrectable ECC error{}.",
                            ecc.corrected && *ecc.corrected > 0 ? fmt::format("; {} corrected", *ecc.corrected) : "")};
}

Finding judge_rows(const node::RowRemapping& rows, const Thresholds& thresholds) {
  if (rows.failed) return {fail, "A bad memory row could not be remapped.", replace_card};
  if (rows.uncorrectable >= thresholds.uncorrectable_remaps)
    return {fail, fmt::format("{} memory rows were remapped after uncorrectable ECC errors.", rows.uncorrectable),
            replace_card};
  if (rows.pending) return {fail, "A bad memory row stays in use until a reset remaps it.", reset_gpu};
  return {pass, fmt::format("{} remapped, and none pending.", format_count(rows.count(), "memory row"))};
}

Finding judge_pages(const node::RetiredPages& pages, const Thresholds& thresholds) {
  if (pages.count >= thresholds.retired_pages)
    return {fail, fmt::format("{} memory pages have been retired after ECC errors.", pages.count), replace_card};
  if (pages.pending) return {fail, "A bad memory page stays in use until a reset retires it.", reset_gpu};
  return {pass, fmt::format("{} retired, and none pending.", format_count(pages.count, "memory page"))};
}

Finding judge_sram(bool exceeded) {
  if (exceeded)
    return {warn, "Uncorrectable ECC errors in the GPU's SRAM have exceeded the driver's threshold.",
            or_change_machine("Plan to replace the card.")};
  return {pass, "ECC errors in the GPU's SRAM are below the driver's threshold."};
}

Finding judge_recovery(node::Recovery action) {
  const auto asks = fmt::format("The driver asks for {}.", describe(action));
  switch (action) {
    case node::Recovery::none: return {pass, asks};
    case node::Recovery::reboot: return {fail, asks, or_tell_provider("Reboot the node.")};
    case node::Recovery::reset_bus:
      return {fail, asks,
              or_tell_provider("Reboot the node, unless its management tools can reset the GPU's PCIe bus.")};
    case node::Recovery::drain_peers: return {warn, asks, "Let the jobs that use several GPUs end, and check again."};
    case node::Recovery::recover_imex_domain:
      return {warn, asks,
              or_tell_provider("This GPU is healthy. End the jobs that span nodes, and restart nvidia-imex on each "
                               "node of the domain.")};
    case node::Recovery::unknown:
      return {warn, asks, "Look up \"GPU Recovery Action\" in the output of nvidia-smi -q."};
    case node::Recovery::reset:
    case node::Recovery::drain_and_reset: break;
  }
  return {fail, asks, reset_gpu};
}

Check check_repairs(const node::Health& health) {
  const auto id = checks::health_repair;
  if (health.unrepairable_memory.is(true))
    return {id, fail, "The GPU has bad memory that cannot be repaired.", replace_card};
  const auto& pending = health.pending_repairs;
  if (pending && (pending->memory_channel || pending->sm_pair))
    return {id, fail,
            fmt::format("The GPU has a bad {}, which a reset will replace with a spare.",
                        pending->memory_channel ? "memory channel" : "pair of SMs"),
            reset_gpu};
  if (const auto failure = first_failure(health.unrepairable_memory, pending)) return not_checked(id, *failure);
  // The two queries were added in different driver versions, so an answer to either is enough.
  if (!pending && !health.unrepairable_memory) return not_checked(id, pending.unknown());
  return {id, pass, pending ? "No memory channel or SM awaits repair." : "The GPU has no unrepairable memory."};
}

Finding judge_inforom(bool valid) {
  if (valid) return {pass, "The infoROM is valid."};
  return {warn, "The infoROM is corrupt, so the GPU's record of its errors cannot be trusted.",
          or_tell_provider("Have the vendor reflash or replace the card.")};
}

// A single sample cannot tell lasting throttling from a momentary flag, so this rule only warns.
// load.slowdown has many samples, and can fail.
Finding judge_slowdowns(const node::Slowdowns& now, const node::Gpu& gpu) {
  if (now.power_brake) return {warn, "The power supply is throttling the GPU (HW power brake).", check_power_supply};
  if (now.hardware) return {warn, "The GPU is throttled by its hardware (HW slowdown).", cool};
  if (now.software_thermal && holds_thermal_target(gpu, gpu.health.temperature_celsius))
    return {pass, "The GPU is holding its target temperature, which is normal for this card under load."};
  if (now.software_thermal) return {warn, "The GPU is throttled because of heat (SW thermal slowdown).", cool};
  return {pass, "Neither heat nor the power supply is throttling the GPU."};
}

Check check_temperature(const node::Gpu& gpu, const Thresholds& thresholds) {
  const auto id = checks::health_temperature;
  const auto& celsius = gpu.health.temperature_celsius;
  if (!celsius) return not_checked(id, {celsius.reason(), celsius.failed() || thresholds.celsius.has_value()});
  const auto& shutdown = gpu.details.power.shutdown_celsius;
  const auto reached = fmt::format("The GPU reached {:.0f} C", *celsius);
  if (shutdown && *celsius >= *shutdown)
    return {id, fail, fmt::format("{}, and its shutdown threshold is {:.0f} C.", reached, *shutdown), cool};

  const auto limit = thresholds.celsius ? Reading{*thresholds.celsius} : gpu.details.power.slowdown_celsius;
  if (!limit)
    return unless_gap({id, skip, reached + ", but the card reports no temperature limit."},
                      first_failure(limit, shutdown));
  const auto figures = fmt::format("{}, and the limit is {:.0f} C.", reached, *limit);
  if (*celsius < *limit) return unless_gap({id, pass, figures}, first_failure(shutdown));
  return unless_gap({id, thresholds.celsius ? fail : warn, figures, cool}, first_failure(shutdown));
}

Check check_power_limit(const node::PowerAndCooling& power) {
  const auto id = checks::health_power_limit;
  if (const auto unknown = first_unknown(power.limit_watts, power.default_limit_watts))
    return not_checked(id, *unknown);
  const auto figures = fmt::format("The power limit is {:.0f} W, and the default {:.0f} W.", *power.limit_watts,
                                   *power.default_limit_watts);
  if (*power.limit_watts + 0.5 >= *power.default_limit_watts) return {id, pass, figures};
  return {id, warn, figures,
          "The limit may slow the GPU under load. Ask the host's administrator or the provider to raise it (nvidia-smi "
          "-pl)."};
}

// The limits are DCGM's. A card that does not report its link is assumed to be PCIe generation 4 x16.
double allowed_replays_per_minute(const node::PcieLink& link) {
  constexpr std::array per_lane_by_generation{0.15, 0.3, 0.48, 0.96, 1.92, 3.84};
  const auto generation =
      std::clamp<std::size_t>(link.max_generation ? *link.max_generation : 4, 1, per_lane_by_generation.size());
  return std::ceil(per_lane_by_generation.at(generation - 1) * (link.max_width ? *link.max_width : 16));
}

}  // namespace

std::vector<Check> check_counters(const node::Gpu& gpu, const Thresholds& thresholds) {
  const auto& health = gpu.health;
  const auto& ecc = gpu.details.ecc;
  std::vector checks{
      apply(checks::health_ecc, ecc.uncorrected, [&](std::uint64_t count) { return judge_ecc(count, ecc); })};

  // A card has row remapping, page retirement or neither. If it has neither, only one of the two skips is reported.
  const auto rows = apply(checks::health_row_remapping, health.rows,
                          [&](const node::RowRemapping& each) { return judge_rows(each, thresholds); });
  const auto pages = apply(checks::health_retired_pages, health.retired_pages,
                           [&](const node::RetiredPages& each) { return judge_pages(each, thresholds); });
  if (rows.status != skip || pages.status == skip) checks.push_back(rows);
  if (pages.status != skip) checks.push_back(pages);

  append(checks, {apply(checks::health_sram, health.sram_threshold_exceeded, judge_sram),
                  apply(checks::health_recovery, health.recovery, judge_recovery),
                  apply(checks::health_slowdown, health.slowdowns,
                        [&](const node::Slowdowns& now) { return judge_slowdowns(now, gpu); }),
                  check_temperature(gpu, thresholds), check_power_limit(gpu.details.power), check_repairs(health),
                  apply(checks::health_inforom, health.inforom_valid, judge_inforom)});
  return checks;
}

std::string_view describe(node::Recovery action) {
  constexpr std::array asked_for{"no recovery action",
                                 "a GPU reset",
                                 "a reboot",
                                 "peer-to-peer traffic to end",
                                 "a GPU reset once its jobs have ended",
                                 "the recovery of the IMEX domain",
                                 "a reset of the PCIe bus",
                                 "a recovery action that gpuinfo does not know"};
  return asked_for.at(static_cast<std::size_t>(action));
}

std::optional<Check> check_at_a_glance(const node::Gpu& gpu) {
  for (const auto& check : check_counters(gpu, {})) {
    if (check.status == fail) return Check{checks::info_fault, warn, check.message, see_passive_check};
  }
  return std::nullopt;
}

bool needs_reset_or_reboot(node::Recovery action) {
  return judge_recovery(action).status == fail;
}

Check check_replays(const Reading<Rise>& replays, const node::PcieLink& link, const Thresholds& thresholds) {
  if (const auto failure = first_failure(link.max_generation, link.max_width);
      failure && !thresholds.replays_per_minute)
    return not_checked(checks::pcie_replays, *failure);
  const double limit = thresholds.replays_per_minute ? static_cast<double>(*thresholds.replays_per_minute)
                                                     : allowed_replays_per_minute(link);
  return apply(checks::pcie_replays, replays, [&](const Rise& rise) -> Finding {
    // A run under a minute counts as a whole minute, so that a single burst is not extrapolated to a high rate.
    const double per_minute = static_cast<double>(rise.count) / std::max(rise.over.count() / 60, 1.0);
    const auto figures = fmt::format("The GPU had {} in {}, and the limit is {:.0f} a minute.",
                                     format_count(rise.count, "PCIe replay"), format_duration(rise.over), limit);
    if (per_minute <= limit) return {pass, figures};
    return {warn, figures, or_tell_provider("Reseat the card and its riser.")};
  });
}

}  // namespace gpuinfo::health
