#include "scenario.hpp"

#include <algorithm>
#include <sstream>
#include <stdexcept>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

namespace standin {
namespace {

using nlohmann::json;

// Takes a struct's keys out of a JSON object, so that any key left over is known to be a mistake.
class Keys {
 public:
  explicit Keys(json object) : object_(std::move(object)) {}

  template <class T>
  void take(const char* key, T& member) {
    if (!object_.contains(key)) return;
    object_.at(key).get_to(member);
    object_.erase(key);
  }

  void expect_no_more() const {
    if (!object_.empty()) throw std::invalid_argument{"unknown scenario key: " + object_.begin().key()};
  }

 private:
  json object_;
};

}  // namespace

#define TAKE(member) keys.take(#member, value.member);
#define TAKE_ALL(...) NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(TAKE, __VA_ARGS__))
#define READ_STRUCT(Struct, ...)                      \
  void from_json(const json& object, Struct& value) { \
    Keys keys{object};                                \
    TAKE_ALL(__VA_ARGS__)                             \
    keys.expect_no_more();                            \
  }

// NOLINTBEGIN(bugprone-macro-parentheses)
READ_STRUCT(Process, pid, bytes, growth_bytes_per_second, lists, name, command, uid, holds_device_file,
            arrives_under_load)
READ_STRUCT(StuckBit, offset, bit, value)
READ_STRUCT(Instance, name, total_bytes, processes)
READ_STRUCT(Fault, call, gpu, nth, result, delay_milliseconds, hang, crash, loses_gpu)
// NOLINTEND(bugprone-macro-parentheses)

namespace {

void take_sensors(Keys& keys, Sensors& value) {
  TAKE_ALL(utilization_percent, celsius, memory_celsius, watts, power_limit_watts, default_power_limit_watts,
           slowdown_reasons, ecc, corrected_errors, uncorrected_errors, correctable_remaps, uncorrectable_remaps,
           remap_pending, remap_failed, retired_pages, retirement_pending, sram_threshold_exceeded, recovery_action,
           link_generation, max_link_generation, link_width, max_link_width, pcie_replays, nvlinks, active_nvlinks,
           nvlink_recoveries, fabric_state, compute_mode, virtualization, xid_events)
  TAKE_ALL(sleeping_nvlinks, failed_nvlink_recoveries, fabric_status, fabric_health_mask, fabric_health_summary,
           unrepairable_memory, channel_repair_pending, tpc_repair_pending, inforom_corrupt, nvlink_crc_errors,
           nvlink_replays)
}

void take_card(Keys& keys, Card& value) {
  TAKE_ALL(name, garbled_name, uuid, pci_address, minor_number, nvml_uuid, numa_node, serial_number, vbios_version,
           major, minor, multiprocessors, clock_megahertz, max_clock_megahertz, locked_clock_megahertz,
           memory_clock_megahertz, memory_bus_bits, l2_bytes, copy_engines, features, total_bytes, reserved_bytes,
           unattributed_bytes, spilled_bytes, offered_bytes, withheld_bytes, processes, stuck_bits, mig, instances,
           memory_efficiency, link_efficiency, compute_efficiency, defects, refuses, lost)
  TAKE_ALL(nvlink_peers, nvlink_megabytes_per_second, pcie_switch, memory_numa_node, target_celsius, context_bytes,
           kernel_bytes)
}

// Xid 154 and NVML's recovery action report the same state. Unless the scenario sets recovery_action, NVML therefore
// gives the action of the card's last Xid 154 within the past hour.
unsigned recovery_action_in_log(const Driver& driver, const Card& card) {
  const auto log = driver.host_files.find("/dev/kmsg");
  if (log == driver.host_files.end()) return 0;
  const auto marker = fmt::format("(PCI:{}): 154,", card.pci_address.substr(0, card.pci_address.rfind('.')));
  unsigned action = 0;
  std::istringstream lines{log->second};
  for (std::string line; std::getline(lines, line);) {
    if (line.find("NVRM: loading") != std::string::npos) action = 0;
    const auto change = line.find(" to 0x");
    if (line.find(marker) == std::string::npos || change == std::string::npos) continue;
    const bool is_recent = std::stod(line.substr(line.find(',', line.find(',') + 1) + 1)) > (86400 - 3600) * 1e6;
    action = is_recent ? static_cast<unsigned>(std::stoul(line.substr(change + 6), nullptr, 16)) : 0;
  }
  return action;
}

void add_gpus(const json& entry, const Driver& driver, std::vector<Gpu>& gpus) {
  Keys keys{entry};
  Gpu gpu;
  unsigned count = 1;
  auto under_load = json::object();
  keys.take("count", count);
  keys.take("under_load", under_load);
  take_card(keys, gpu.card);
  take_sensors(keys, gpu.idle);
  keys.expect_no_more();

  gpu.loaded = gpu.idle;
  Keys changes{under_load};
  take_sensors(changes, gpu.loaded);
  changes.expect_no_more();

  for (; count > 0; --count) {
    const auto position = static_cast<unsigned>(gpus.size());
    auto& card = gpus.emplace_back(gpu).card;
    if (card.uuid.empty())
      card.uuid = fmt::format("GPU-{:08x}-51a0-4d1e-8c3b-0000000000{:02x}", 0x9e3779b1U * (position + 1), position);
    if (card.pci_address.empty()) card.pci_address = fmt::format("0000:{:02x}:00.0", 0x18 + (2 * position));
    if (card.minor_number < 0) card.minor_number = static_cast<int>(position);
    if (const auto action = recovery_action_in_log(driver, card); action != 0 && !entry.contains("recovery_action"))
      gpus.back().idle.recovery_action = gpus.back().loaded.recovery_action = action;
  }
}

}  // namespace

bool Gpu::has(const std::string& feature) const {
  return std::ranges::count(card.features, feature) > 0;
}

bool Gpu::suffers(const std::string& defect) const {
  return std::ranges::count(card.defects, defect) > 0;
}

Scenario parse_scenario(const std::string& text) {
  Keys keys{json::parse(text)};
  Scenario scenario;
  auto& value = scenario.driver;
  TAKE_ALL(description, version, cuda_version, cuda, nvml, missing_cuda_functions, oversized_process_records,
           pid_offset, faults, host_files, host_links, host_lacks)
  auto entries = json::array({json::object()});
  keys.take("gpus", entries);
  keys.expect_no_more();
  for (const auto& entry : entries) add_gpus(entry, scenario.driver, scenario.gpus);
  return scenario;
}

std::string instance_uuid(const Card& card, std::size_t instance) {
  return fmt::format("MIG-{:02x}{}", 0xa0 + instance, card.uuid.substr(6));
}

}  // namespace standin
