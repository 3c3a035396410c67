// Judges a GPU's NVLinks and its NVSwitch fabric.

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "core/checks/health.hpp"
#include "core/statistics.hpp"
#include "core/text.hpp"
#include "health/finding.hpp"
#include "health/rules.hpp"

namespace gpuinfo::health {
namespace {

const std::string inspect_links =
    or_change_machine("Reset all the GPUs or reboot. If the links stay down, have the bridge or the board inspected.");

bool is_named(const node::Gpu& gpu, std::string_view part) {
  return gpu.id.name && contains(*gpu.id.name, part);
}

// A PCIe card, as opposed to an SXM module. A card's NVLinks are down unless a bridge is fitted.
bool is_pcie_card(const node::Gpu& gpu) {
  return std::ranges::any_of(std::array{"PCIe", "PCIE", " NVL", "RTX", "GeForce", "Quadro", "TITAN", "A30", "A40"},
                             [&](const char* part) { return is_named(gpu, part); });
}

// How many links a baseboard wires to this GPU. Empty for a PCIe card, and for models whose wiring differs from board
// to board: those before the A100, and a Grace Hopper that is alone or on no fabric.
std::optional<unsigned> links_on_baseboard(const node::Gpu& gpu, bool is_alone) {
  const auto present = gpu.health.nvlinks->present;
  if (is_pcie_card(gpu) || present == 0) return std::nullopt;
  // The export models have 8 links in use, however many they list.
  if (is_named(gpu, "A800-SXM") || is_named(gpu, "H800")) return std::min(present, 8U);
  if (gpu.health.fabric && !(is_named(gpu, "GH200") && is_alone)) return present;
  if (is_named(gpu, "GH200")) return std::nullopt;
  constexpr std::array<std::pair<std::string_view, unsigned>, 6> modules{
      {{"A100-SXM", 12}, {"H100", 18}, {"H20", 18}, {"B100", 18}, {"B200", 18}, {"B300", 18}}};
  const auto* module = std::ranges::find_if(
      modules, [&](const auto& each) { return is_named(gpu, each.first) && present >= each.second; });
  return module != modules.end() ? std::optional{present} : std::nullopt;
}

std::optional<Finding> judge_links_that_are_down(const node::Gpu& gpu, const LinkContext& context) {
  const auto active = gpu.health.nvlinks->active;
  // Without an NVSwitch, links lead straight to other GPUs. They go down if those GPUs are in MIG mode, or belong to
  // another virtual machine.
  const bool in_guest = gpu.modes.virtualization && *gpu.modes.virtualization != "none";
  const bool beside_mig =
      std::ranges::any_of(context.others, [](const node::Gpu* other) { return other->id.mig_enabled.is(true); });
  // An A100 board has no fabric query, but an A100 board with more than four GPUs has NVSwitches.
  const bool may_be_direct = !gpu.health.fabric && (context.gpu_count <= 4 || is_pcie_card(gpu));
  if (beside_mig && may_be_direct) return std::nullopt;

  const bool is_alone = context.gpu_count == 1;
  const auto wired = links_on_baseboard(gpu, is_alone);
  if (const auto unseen = context.gpu_count - 1 - context.others.size();
      may_be_direct && unseen > 0 && wired && active < *wired && active * (context.gpu_count - 1) % *wired == 0)
    return Finding{skip, fmt::format("NVLink was not checked: {} of {} links are active, which is normal if a GPU that "
                                     "was not selected is in MIG mode.",
                                     active, *wired)};
  const bool may_be_cut_off =
      in_guest && (is_alone ? active == 0 || !gpu.health.fabric : !gpu.health.fabric && context.gpu_count < 4);
  if (wired && active < *wired && !may_be_cut_off) {
    if (active > 0)
      return Finding{warn, fmt::format("Only {} of the GPU's {} NVLinks are active.", active, *wired), inspect_links};
    return Finding{is_alone ? warn : fail, fmt::format("All {} of the GPU's NVLinks are down.", *wired), inspect_links};
  }

  // A PCIe card with no active link has no bridge. Fewer active links than on identical cards suggest a loose bridge.
  std::vector<double> bridged;
  for (const auto* other : context.others) {
    const auto& links = other->health.nvlinks;
    if (links && links->active > 0 && other->id.name && gpu.id.name.is(*other->id.name))
      bridged.push_back(links->active);
  }
  if (bridged.empty() || active >= median(bridged) || (active == 0 && is_pcie_card(gpu))) return std::nullopt;
  return Finding{warn,
                 fmt::format("The GPU has {} active, but identical GPUs have {:.0f}.", format_count(active, "NVLink"),
                             median(bridged)),
                 inspect_links};
}

std::optional<Finding> judge_recoveries(const node::NvLinks& links, const Reading<std::uint64_t>& before_load) {
  const auto remedy =
      or_change_machine("Reset all the GPUs or reboot. If the errors return, have the bridge or the board inspected.");
  if (links.failed_recoveries && *links.failed_recoveries > 0)
    return Finding{
        fail, fmt::format("NVLink error recovery failed {}.", format_count(*links.failed_recoveries, "time")), remedy};
  if (!links.recoveries || *links.recoveries == 0) return std::nullopt;
  if (before_load && *links.recoveries > *before_load)
    return Finding{fail,
                   fmt::format("NVLinks had to recover from errors {} during the run.",
                               format_count(*links.recoveries - *before_load, "time")),
                   remedy};
  return Finding{warn,
                 fmt::format("NVLinks have had to recover from errors {}.", format_count(*links.recoveries, "time")),
                 remedy};
}

// The link corrects these errors by sending again. The limits are DCGM's, which looks at a minute at a time.
std::optional<Finding> judge_corrected_errors(const node::NvLinks& links, const LinkContext& context) {
  constexpr double most_crc_errors_per_second = 100;
  const auto remedy =
      or_change_machine("Reset all the GPUs or reboot. If the errors go on, have the bridge or the board inspected.");
  const auto judge = [&](std::uint64_t crc_errors, std::uint64_t replays, Seconds time,
                         bool under_load) -> std::optional<Finding> {
    const double seconds = std::max(time.count(), 1.0);
    const bool fails =
        static_cast<double>(crc_errors) >= most_crc_errors_per_second * seconds || (under_load && replays > 0);
    if (!fails && static_cast<double>(crc_errors + replays) < (under_load ? 1 : std::max(seconds / 60, 1.0)))
      return std::nullopt;
    return Finding{
        fails ? fail : warn,
        fmt::format("NVLinks had {} and {} {}.", format_count(crc_errors, "CRC error"), format_count(replays, "replay"),
                    under_load ? "during the run" : "in the " + format_duration(time) + " since boot"),
        remedy};
  };
  const auto rise = [&](Reading<std::uint64_t> node::NvLinks::* counter) -> std::uint64_t {
    const auto before = context.before_load.and_then(counter);
    return before && links.*counter ? saturating_subtract(*(links.*counter), *before) : 0;
  };
  auto now = context.load_time
                 ? judge(rise(&node::NvLinks::crc_errors), rise(&node::NvLinks::replays), *context.load_time, true)
                 : std::nullopt;
  auto earlier = context.uptime ? judge(links.crc_errors ? *links.crc_errors : 0, links.replays ? *links.replays : 0,
                                        *context.uptime, false)
                                : std::nullopt;
  return now && (!earlier || now->status >= earlier->status) ? now : earlier;
}

Finding judge_links(const node::Gpu& gpu, const LinkContext& context, const Thresholds& thresholds) {
  const auto& links = *gpu.health.nvlinks;
  const auto state = fmt::format("The GPU has {} active", format_count(links.active, "NVLink"));
  if (thresholds.nvlinks && links.active < *thresholds.nvlinks)
    return {fail, fmt::format("{}, not the {} expected.", state, *thresholds.nvlinks), inspect_links};

  // --expect-nvlinks replaces the built-in rules for how many links must be up.
  const auto down = thresholds.nvlinks ? std::nullopt : judge_links_that_are_down(gpu, context);
  auto errors = judge_recoveries(links, context.before_load.and_then(&node::NvLinks::recoveries));
  if (auto corrected = judge_corrected_errors(links, context);
      corrected && (!errors || corrected->status > errors->status))
    errors = std::move(corrected);
  if (down && (!errors || (down->status != skip && down->status >= errors->status))) return *down;
  if (errors) return *errors;
  if (links.active > 0 || thresholds.nvlinks) return {pass, state + "."};
  return {skip,
          "No NVLink is active, which is normal for a card without links or without a bridge. To require links, give "
          "--expect-nvlinks."};
}

Finding judge_fabric(const node::Fabric& fabric, const LinkContext& context) {
  const auto start_manager = or_tell_provider(
      "Make sure that nvidia-fabricmanager is running and matches the driver's version, and read its log.");
  switch (fabric.state) {
    case node::FabricState::not_started:
      return {context.driver_is_new ? warn : fail, "The GPU has not begun to register with the NVSwitch fabric.",
              start_manager};
    case node::FabricState::failed:
      return {fail, "The GPU failed to register with the NVSwitch fabric.", start_manager};
    case node::FabricState::in_progress:
      // With no fabric manager, the driver keeps trying for ever.
      if (context.driver_is_new)
        return {warn, "The GPU is still registering with the NVSwitch fabric.", "Check again in a few minutes."};
      return {fail,
              "The GPU has not finished registering with the NVSwitch fabric, although the driver was loaded long ago.",
              start_manager};
    case node::FabricState::registered: break;
  }
  const auto repair = or_change_machine(
      "Read the fabric manager's log and the kernel log. If the fault persists, reset all the GPUs or reboot, and then "
      "have the NVSwitches inspected.");
  if (!fabric.faults.empty())
    return {fail, fmt::format("The NVSwitch fabric reports {}.", join(fabric.faults, ", and ")), repair};
  if (fabric.limited_capacity) return {warn, "The NVSwitch fabric reports limited capacity.", repair};
  return {pass, "The GPU is registered with the NVSwitch fabric."};
}

}  // namespace

Check check_nvlinks(const node::Gpu& gpu, const LinkContext& context, const Thresholds& thresholds) {
  const auto id = checks::health_nvlink;
  const auto& links = gpu.health.nvlinks;
  if (gpu.id.mig_enabled.is(true)) return not_checked(id, {"MIG mode disables NVLink"});
  if (!links) return not_checked(id, {links.reason(), links.failed() || thresholds.nvlinks.has_value()});
  // MIG mode or a virtual machine could explain links that are down, so both must be known before blaming the GPU.
  if (const auto failure = first_failure(gpu.id.mig_enabled, gpu.modes.virtualization);
      failure && links->active < links->present)
    return not_checked(id, *failure);
  const auto check = apply(id, links, [&](const node::NvLinks&) { return judge_links(gpu, context, thresholds); });
  return links->present == 0 ? check
                             : unless_gap(check, first_failure(links->recoveries, links->failed_recoveries,
                                                               links->crc_errors, links->replays));
}

Check check_fabric(const node::Gpu& gpu, const LinkContext& context) {
  const auto id = checks::health_fabric;
  const auto& fabric = gpu.health.fabric;
  if (fabric && gpu.id.mig_enabled.is(true)) return not_checked(id, {"a GPU in MIG mode is not on the fabric"});
  if (fabric && fabric->state != node::FabricState::registered && gpu.id.mig_enabled.failed())
    return not_checked(id, gpu.id.mig_enabled.unknown());
  return apply(id, fabric, [&](const node::Fabric& each) { return judge_fabric(each, context); });
}

}  // namespace gpuinfo::health
