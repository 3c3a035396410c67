#pragma once

#include <optional>
#include <vector>

#include "core/check.hpp"
#include "core/units.hpp"
#include "node/gpu.hpp"
#include "node/host/pci_bus.hpp"
#include "node/sampling/telemetry.hpp"

// Pure rules from readings to checks. docs/checks.md has them in words.
namespace gpuinfo::health {

struct Thresholds {
  std::uint64_t retired_pages = 63;
  std::uint64_t uncorrectable_remaps = 512;
  std::optional<double> celsius{};                    // if not given, the card's own slowdown threshold
  std::optional<std::uint64_t> replays_per_minute{};  // if not given, by the link's generation and width
  std::optional<std::uint64_t> nvlinks{};
  double sibling_gap = 0.10;
};

// How much a counter increased, and over what time.
struct Rise {
  std::uint64_t count = 0;
  Seconds over{};
};

// All the rules that need only a single reading of the counters.
std::vector<Check> check_counters(const node::Gpu& gpu, const Thresholds& thresholds);

// info.fault: a warning that repeats the first failure of check_counters, for a command that gives no verdict.
std::optional<Check> check_at_a_glance(const node::Gpu& gpu);
// Whether SW thermal slowdown at this temperature is only a card holding its target, as consumer cards do by design.
bool holds_thermal_target(const node::Gpu& gpu, const Reading<double>& celsius);
// For an SM clock that stays low with no throttle reason.
std::string remedy_for_stuck_clock(const node::Identity& gpu);
// Completes "The driver asks for …".
std::string_view describe(node::Recovery action);
bool needs_reset_or_reboot(node::Recovery action);
Check check_replays(const Reading<Rise>& replays, const node::PcieLink& link, const Thresholds& thresholds);

Check check_idle(const node::Gpu& gpu);

// Whether the GPU shows utilisation although it has no process and little memory in use. That is normal for a moment
// after a job has ended.
bool is_settling(const node::Gpu& gpu);

// By this time, a working fabric manager has long registered every GPU.
inline constexpr Seconds fabric_start_up{600};

// What the rules for links and fabric need to know of the rest of the node.
struct LinkContext {
  std::vector<const node::Gpu*> others{};  // the other selected GPUs
  std::size_t gpu_count = 1;               // all GPUs of the node, selected or not
  bool driver_is_new = false;              // loaded so recently that the fabric may still be coming up
  Reading<node::NvLinks> before_load{};
  std::optional<Seconds> load_time{};  // none if the counters were read only once
  Reading<Seconds> uptime{};
};

Check check_nvlinks(const node::Gpu& gpu, const LinkContext& context, const Thresholds& thresholds);
Check check_fabric(const node::Gpu& gpu, const LinkContext& context);

struct LoadLimits {
  std::optional<double> stop_celsius{};  // --max-temperature; by default the card's slowdown threshold
  bool other_code_runs = false;          // the user's kernel, a display, or another MIG instance
};

// The load.* checks: counters, throttling, temperature and Xids. ECC corrects single-bit faults before any test can see
// them, so only the ECC counters show those.
std::vector<Check> check_conditions(const node::Conditions& conditions, const LoadLimits& limits);
Check check_xids_under_load(const node::Conditions& conditions, const LoadLimits& limits);
// The lowest of these Xids that the catalogue blames on the hardware, if any.
std::optional<unsigned> hardware_xid_among(const node::HeardXids& xids);
// Warns of faults recorded before a memory test or a burn, which may not meet them again.
std::optional<Check> check_earlier_faults(CheckId id, const node::Gpu& before);

// The check for what cut a GPU's readings or its load short, if anything did.
std::optional<Check> check_problem(const node::Gpu& gpu);
// If no GPU at all is usable, returns the first GPU's problem, which becomes the error of the whole command.
std::optional<Problem> problem_of_all(const std::vector<node::Gpu>& gpus);
// driver.nvml and driver.cuda. A missing NVML is only a skip, since CUDA can stand in for it. A broken NVML warns.
std::vector<Check> check_libraries(const std::optional<Problem>& nvml_problem,
                                   const std::optional<Problem>& cuda_problem = {});

struct GpuCounts {
  std::size_t in_driver = 0;
  Reading<std::vector<node::PciGpu>> on_bus{};
  bool in_container = false;  // a container sees the whole bus, but may have been given only some GPUs
  std::optional<std::uint64_t> expected{};
  bool only_visible = false;  // counted by CUDA, under CUDA_VISIBLE_DEVICES
};

GpuCounts count_gpus(const node::Node& node, const node::Host& host, std::optional<std::uint64_t> expected);

// A GPU can leave the driver's list without any error being logged.
Check check_gpu_count(const GpuCounts& counts);

// A tampered NVML can list one card several times.
std::optional<Check> check_distinct(const std::vector<node::Gpu>& gpus);

}  // namespace gpuinfo::health
