#include "diagnostics/conditions.hpp"

#include <fmt/format.h>

#include "core/text.hpp"
#include "diagnostics/node/nvml_device.hpp"

namespace gpuinfo {
namespace {

constexpr Seconds sample_interval{0.25};

MemoryCounters read_counters(const NvmlDevice& device) {
  return {device.ecc(), device.row_remapping()};
}

Reading<std::uint64_t> rise(const Reading<std::uint64_t>& before, const Reading<std::uint64_t>& after) {
  return before.and_then([&](auto from) { return after.map([&](auto to) { return saturating_subtract(to, from); }); });
}

}  // namespace

void SlowdownCounts::add(const Slowdowns& now) {
  ++samples;
  power_cap += now.power_cap ? 1 : 0;
  software_thermal += now.software_thermal ? 1 : 0;
  hardware += now.hardware ? 1 : 0;
  power_brake += now.power_brake ? 1 : 0;
}

std::vector<std::string> SlowdownCounts::names() const {
  std::vector<std::string> seen;
  if (power_cap > 0) seen.emplace_back("power cap");
  if (software_thermal > 0) seen.emplace_back("thermal slowdown");
  if (hardware > 0) seen.emplace_back(power_brake > 0 ? "power brake" : "hardware slowdown");
  return seen;
}

struct ConditionWatch::Session {
  explicit Session(NvmlIndex index) : device{nvml, index} {}

  driver::Nvml nvml;
  NvmlDevice device;
};

ConditionWatch::ConditionWatch(const Gpu& gpu, std::optional<double> stop_celsius) : stop_celsius_{stop_celsius} {
  try {
    if (!gpu.id.index) throw NoDeviceError{"NVML does not list this GPU."};
    session_ = std::make_unique<Session>(*gpu.id.index);
  } catch (const Error& error) {
    if (error.problem().blames_gpu()) throw;
    const Unknown no_nvml{"NVML cannot read this GPU"};
    const MemoryCounters unknown{{no_nvml, no_nvml, no_nvml}, no_nvml};
    conditions_ = {unknown, unknown, no_nvml, no_nvml};
    return;
  }
  conditions_.before = read_counters(session_->device);
  if (const auto slowdown = session_->device.threshold_celsius(nvml::Threshold::slowdown);
      !stop_celsius_ && slowdown.value_or(0) > 0) {
    stop_celsius_ = *slowdown;
  }
}

ConditionWatch::~ConditionWatch() = default;

const NvmlDevice* ConditionWatch::device() const {
  return session_ ? &session_->device : nullptr;
}

void ConditionWatch::sample() {
  if (!session_ || (since_sample_ && since_sample_->elapsed() < sample_interval)) return;
  since_sample_.emplace();

  conditions_.slowdowns = session_->device.slowdowns().map([&](const Slowdowns& now) {
    auto counts = conditions_.slowdowns.value_or({});
    counts.add(now);
    return counts;
  });
  const auto celsius = session_->device.temperature_celsius();
  if (celsius.value_or(0) >= conditions_.peak_celsius.value_or(0)) conditions_.peak_celsius = celsius;
  if (celsius && stop_celsius_ && *celsius >= *stop_celsius_) {
    throw StoppedError{fmt::format("Stopped at {:.0f} C, before the GPU overheats.", *celsius),
                       fmt::format("The limit is {:.0f} C.", *stop_celsius_),
                       "Check the fans and the air flow, then test again."};
  }
}

void ConditionWatch::finish() {
  try {
    if (session_) conditions_.after = read_counters(session_->device);
  } catch (const Error& error) {
    conditions_.problem = error.problem();
  }
}

namespace {

Check check_ecc_under_load(const Conditions& conditions) {
  const std::string id = "load.ecc";
  if (const auto& problem = conditions.problem) {
    return {id, problem->blames_gpu() ? CheckStatus::fail : CheckStatus::incomplete,
            "The counters could not be read after the run. " + problem->summary(), problem->remedy};
  }
  const auto corrected = rise(conditions.before.ecc.corrected, conditions.after.ecc.corrected);
  const auto uncorrected = rise(conditions.before.ecc.uncorrected, conditions.after.ecc.uncorrected);
  if (uncorrected.value_or(0) > 0) {
    return {id, CheckStatus::fail,
            fmt::format("{} occurred during the run.", format_count(*uncorrected, "uncorrectable ECC error")),
            "Reset the GPU and test again. If errors return, replace the card."};
  }
  if (corrected.value_or(0) > 0) {
    return {id, CheckStatus::warn, fmt::format("ECC corrected {} during the run.", format_count(*corrected, "error")),
            "No data was lost. If every run adds more, the memory is failing: plan to replace the card."};
  }
  if (corrected && uncorrected) return {id, CheckStatus::pass, "No ECC error occurred during the run."};
  return {id, CheckStatus::skip,
          fmt::format("ECC errors were not counted: {}.", (corrected ? uncorrected : corrected).reason())};
}

Check check_remapping_under_load(const Conditions& conditions) {
  const std::string id = "load.row_remapping";
  const auto& before = conditions.before.rows;
  const auto& after = conditions.after.rows;
  if (!before || !after) {
    return {id, CheckStatus::skip,
            fmt::format("Remapped rows were not counted: {}.", (before ? after : before).reason())};
  }
  if (*before == *after) return {id, CheckStatus::pass, "No row was remapped during the run."};
  if (after->failed)
    return {id, CheckStatus::fail, "A row went bad during the run, and could not be remapped.", "Replace the card."};
  return {id, CheckStatus::fail, "The driver marked a row for remapping during the run.",
          "Reset the GPU, so that the remapping takes effect, and test again."};
}

Check check_slowdown_under_load(const Conditions& conditions) {
  const std::string id = "load.slowdown";
  if (!conditions.slowdowns) {
    return {id, CheckStatus::skip, fmt::format("Slowdowns were not watched: {}.", conditions.slowdowns.reason())};
  }
  const auto& counts = *conditions.slowdowns;
  const auto seen =
      fmt::format("The clocks were lowered by {} in {} of {}.", join(counts.names(), " and "),
                  std::max(counts.hardware, counts.software_thermal), format_count(counts.samples, "sample"));
  const auto* remedy =
      counts.power_brake > 0 ? "Check the power supply and its cables." : "Check the fans and the air flow.";
  // The hardware's flag also blinks while clocks change, so one sample proves nothing.
  if (counts.hardware >= 2 && 2 * counts.hardware > counts.samples) return {id, CheckStatus::fail, seen, remedy};
  if (counts.hardware >= 2 || counts.software_thermal > 0) return {id, CheckStatus::warn, seen, remedy};
  return {id, CheckStatus::pass,
          counts.power_cap > 0 ? "Only the power cap lowered the clocks, which is normal under load."
                               : "No lasting slowdown was seen under load."};
}

}  // namespace

std::vector<Check> check_conditions(const Conditions& conditions) {
  return {check_ecc_under_load(conditions), check_remapping_under_load(conditions),
          check_slowdown_under_load(conditions)};
}

}  // namespace gpuinfo
