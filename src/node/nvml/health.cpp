#include <algorithm>

#include "node/nvml/device.hpp"

namespace gpuinfo::node {
namespace {

std::uint64_t to_count(double value) {
  return static_cast<std::uint64_t>(value);
}

// Adds up a counter that NVML keeps for each link.
Reading<std::uint64_t> sum_over_links(const NvmlDevice& device, nvml::Field field, const std::vector<NvLink>& links) {
  std::uint64_t sum = 0;
  Reading<std::uint64_t> total = unknown_for(nvml::Result::not_supported);
  for (const auto& link : links) {
    const auto count = device.field(field, link.number).map(to_count);
    if (count.failed()) return count;
    if (count) total = sum += *count;
  }
  return total;
}

// Which of several counters a card has depends on its generation and its driver.
Reading<std::uint64_t> largest_of(std::initializer_list<Reading<std::uint64_t>> counts) {
  Reading<std::uint64_t> most = unknown_for(nvml::Result::not_supported);
  for (const auto& count : counts) {
    if (count.failed()) return count;
    if (count && (!most || *count > *most)) most = count;
  }
  return most;
}

Reading<NvLinks> read_nvlinks(const NvmlDevice& device) {
  using enum nvml::Field;
  return device.nvlinks().map([&](const std::vector<NvLink>& links) {
    const auto total = [&](nvml::Field field) -> Reading<std::uint64_t> {
      return links.empty() ? unknown_for(nvml::Result::not_supported) : device.field(field).map(to_count);
    };
    const auto sum = [&](nvml::Field field) { return sum_over_links(device, field, links); };
    return NvLinks{static_cast<unsigned>(links.size()),
                   static_cast<unsigned>(std::ranges::count_if(links, &NvLink::active)),
                   largest_of({total(nvlink_recoveries), sum(link_recoveries), sum(blackwell_recoveries)}),
                   sum(blackwell_failed_recoveries),
                   largest_of({total(nvlink_flit_crc_errors), total(nvlink_data_crc_errors), sum(link_crc_errors)}),
                   largest_of({total(nvlink_replays), sum(link_replays)})};
  });
}

// The newest form of the query that the driver knows. The oldest has no health mask.
Reading<nvml::FabricHealth> ask_fabric(const NvmlDevice& device) {
  const auto& function = device.nvml().fabric_health;
  for (const unsigned version : {nvml::FabricHealth{}.version, nvml::fabric_health_v2}) {
    nvml::FabricHealth answer{version};
    const auto result = function.attempt(device.handle(), &answer);
    using enum nvml::Result;
    if (result == struct_version_mismatch || result == invalid_argument || result == function_not_found ||
        result == not_supported)
      continue;
    if (auto unknown = refusal(function.name(), result)) return *std::move(unknown);
    return answer;
  }
  return ask<nvml::FabricInfo>(device.nvml().fabric_info, device.handle()).map([](const nvml::FabricInfo& info) {
    return nvml::FabricHealth{.info = info};
  });
}

std::vector<std::string> fabric_faults(const nvml::FabricHealth& health) {
  std::vector<std::string> faults;
  for (const auto& [shift, fault] : {std::pair{nvml::degraded_bandwidth_shift, "degraded bandwidth"},
                                     {nvml::route_unhealthy_shift, "an unhealthy route"},
                                     {nvml::route_recovery_shift, "a route under recovery"},
                                     {nvml::access_timeout_shift, "a recovery from an access time-out"}}) {
    if ((health.mask >> shift & 3U) == 1) faults.emplace_back(fault);
  }
  constexpr std::array mistakes{"system GUID",     "chassis serial number", "no partition",
                                "too few NVLinks", "GPU firmware",          "location",
                                "GPU state"};
  if (const auto code = health.mask >> nvml::configuration_shift & 15U; code > 1)
    faults.push_back(std::string{"a wrong configuration ("} +
                     (code - 2 < mistakes.size() ? mistakes.at(code - 2) : "of an unknown kind") + ")");
  if (faults.empty() && health.summary == nvml::fabric_unhealthy) faults.emplace_back("that it is unhealthy");
  return faults;
}

}  // namespace

Reading<RetiredPages> NvmlDevice::retired_pages() const {
  RetiredPages pages;
  for (const auto cause : {nvml::EccError::corrected, nvml::EccError::uncorrected}) {
    // With a capacity of 0, the call only returns the count. It may still reject a null pointer for the addresses.
    unsigned count = 0;
    std::uint64_t no_address = 0;
    const auto result = nvml_->retired_pages.attempt(handle_, cause, &count, &no_address);
    if (auto unknown =
            result == nvml::Result::insufficient_size ? std::nullopt : refusal(nvml_->retired_pages.name(), result))
      return *std::move(unknown);
    pages.count += count;
  }
  return ask<unsigned>(nvml_->retirement_pending, handle_).map([&](unsigned pending) {
    return RetiredPages{pages.count, pending != 0};
  });
}

Reading<Recovery> NvmlDevice::recovery() const {
  return field(nvml::Field::recovery_action).map(to_count).map(recovery_from_nvml);
}

Reading<Fabric> NvmlDevice::fabric() const {
  return ask_fabric(*this).and_then([](const nvml::FabricHealth& health) -> Reading<Fabric> {
    const auto state = health.info.state;
    if (state == nvml::FabricState::not_supported) return Unknown{"this GPU is on no NVSwitch fabric"};
    if (state != nvml::FabricState::completed)
      return Fabric{state == nvml::FabricState::not_started ? FabricState::not_started : FabricState::in_progress};
    return Fabric{health.info.status == nvml::Result::success ? FabricState::registered : FabricState::failed,
                  fabric_faults(health), health.summary == nvml::fabric_limited_capacity};
  });
}

Reading<std::vector<NvLink>> NvmlDevice::nvlinks() const {
  std::vector<NvLink> links;
  for (unsigned number = 0; number < nvml::max_nvlinks; ++number) {
    unsigned active = 0;
    const auto result = nvml_->nvlink_state.attempt(handle_, number, &active);
    if (result == nvml::Result::not_supported || result == nvml::Result::invalid_argument) continue;  // no such link
    if (auto unknown = refusal(nvml_->nvlink_state.name(), result)) return *std::move(unknown);
    // An idle link may sleep to save power.
    const auto state = active != 0 ? Reading{0.0} : field(nvml::Field::link_state, number);
    if (state.failed()) return state.unknown();
    links.push_back({number, active != 0 || state.is(nvml::link_asleep)});
  }
  return links;
}

Reading<bool> NvmlDevice::inforom_valid() const {
  const auto result = nvml_->validate_inforom.attempt(handle_);
  if (result == nvml::Result::corrupted_inforom) return false;
  if (auto unknown = refusal(nvml_->validate_inforom.name(), result)) return *std::move(unknown);
  return true;
}

Health NvmlDevice::health() const {
  return {.rows = row_remapping(),
          .retired_pages = retired_pages(),
          .sram_threshold_exceeded =
              ask<nvml::SramErrors>(nvml_->sram_errors, handle_).map([](const nvml::SramErrors& errors) {
                return errors.threshold_exceeded != 0;
              }),
          .recovery = recovery(),
          .slowdowns = slowdowns(),
          .temperature_celsius = temperature_celsius(),
          .pcie_replays = ask<unsigned>(nvml_->pcie_replays, handle_),
          .nvlinks = read_nvlinks(*this),
          .fabric = fabric(),
          .unrepairable_memory =
              ask<unsigned>(nvml_->unrepairable_memory, handle_).map([](unsigned flag) { return flag != 0; }),
          .pending_repairs =
              ask<nvml::RepairStatus>(nvml_->repair_status, handle_).map([](const nvml::RepairStatus& status) {
                return PendingRepairs{status.channel_pending != 0, status.tpc_pending != 0};
              }),
          .inforom_valid = Unknown{"validating it takes too long for the passive level"}};
}

}  // namespace gpuinfo::node
