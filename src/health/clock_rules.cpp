// Tells a clock that is low by design from one that is stuck.

#include "core/text.hpp"
#include "health/finding.hpp"
#include "health/rules.hpp"

namespace gpuinfo::health {

bool holds_thermal_target(const node::Gpu& gpu, const Reading<double>& celsius) {
  // The card starts to lower its clock a little below the target. Throttling on a cooler chip means hot memory.
  constexpr double margin_celsius = 5;
  if (!celsius) return false;
  if (const auto& target = gpu.details.power.target_celsius; target && *target > 0)
    return *celsius >= *target - margin_celsius;
  if (!gpu.id.name || !contains(*gpu.id.name, "GeForce")) return false;
  const double lowest_usual_target_celsius =
      contains(*gpu.id.name, "Laptop") || contains(*gpu.id.name, "Max-Q") ? 75 : 83;
  return *celsius >= lowest_usual_target_celsius - margin_celsius;
}

std::string remedy_for_stuck_clock(const node::Identity& gpu) {
  if (gpu.name && contains(*gpu.name, "GB10"))
    return or_tell_provider(
        "Shut the machine down, and unplug its power supply for a minute. On a GB10, resetting the clocks does not "
        "help.");
  return or_tell_provider(
      "As root, run nvidia-smi --reset-gpu-clocks and nvidia-smi --reset-applications-clocks. If the clock stays low, "
      "shut the machine down and cut its power for a minute.");
}

}  // namespace gpuinfo::health
