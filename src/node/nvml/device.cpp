#include "node/nvml/device.hpp"

#include <algorithm>
#include <bit>

#include "driver/cuda.hpp"
#include "process/signals.hpp"

namespace gpuinfo::node {
namespace {

auto scaled_by(double factor) {
  return [factor](unsigned value) { return value * factor; };
}

auto divided_by(double divisor) {
  return [divisor](unsigned value) { return value / divisor; };
}

bool is_on(unsigned state) {
  return state != 0;
}

// For the queries that give a current and a pending state.
template <class Function>
Reading<bool> ask_current_state(const Function& function, nvml::Device handle) {
  unsigned current = 0;
  return ask<unsigned>(function, handle, &current).map([&](unsigned /*pending*/) { return is_on(current); });
}

ComputeMode to_compute_mode(nvml::ComputeMode mode) {
  if (mode == nvml::ComputeMode::shared) return ComputeMode::shared;
  return mode == nvml::ComputeMode::prohibited ? ComputeMode::prohibited : ComputeMode::exclusive;
}

std::string virtualization_name(nvml::Virtualization mode) {
  switch (mode) {
    case nvml::Virtualization::none: return "none";
    case nvml::Virtualization::passthrough: return "passthrough";
    case nvml::Virtualization::vgpu: return "vgpu";
    default: return "host";
  }
}

}  // namespace

Unknown unknown_for(nvml::Result result) {
  // Only these results mean that the card or driver lacks the query, or that this user may not make it. Any other
  // result is a failure.
  using enum nvml::Result;
  constexpr std::array lacks{not_supported, no_permission, function_not_found, struct_version_mismatch, deprecated};
  return {driver::describe(result), std::ranges::count(lacks, result) == 0};
}

std::optional<Unknown> refusal(const char* call, nvml::Result result) {
  if (result == nvml::Result::gpu_is_lost || result == nvml::Result::reset_required) {
    driver::ResultTraits<nvml::Result>::fail(call, result);
  }
  process::throw_if_stop_requested();
  if (result == nvml::Result::success) return std::nullopt;
  return unknown_for(result);
}

Versions read_versions(const driver::Nvml& nvml) {
  return {ask_text(nvml.driver_version), ask<int>(nvml.cuda_driver_version).map(driver::cuda_version_text)};
}

NvmlDevice::NvmlDevice(const driver::Nvml& nvml, NvmlIndex index) : nvml_{&nvml} {
  nvml.device(static_cast<unsigned>(index), &handle_);
}

Reading<std::string> NvmlDevice::name() const {
  return ask_text(nvml_->name, handle_).and_then([](const std::string& name) -> Reading<std::string> {
    // Driver 555 under WSL returns bytes that are not text.
    if (name.empty() || static_cast<unsigned char>(name.front()) > 0x7f) return Unknown{"NVML's answer is garbled"};
    return name;
  });
}

Reading<Uuid> NvmlDevice::uuid() const {
  return ask_text(nvml_->uuid, handle_).map([](const std::string& text) { return Uuid{text}; });
}

PciAddress address_in(nvml::PciInfo info) {
  info.bus_id.back() = '\0';  // only bus_id has the PCI function number, which tells virtual GPUs apart
  return PciAddress::parse(info.bus_id.data()).value_or(PciAddress{info.domain, info.bus, info.device, 0});
}

Reading<PciAddress> NvmlDevice::pci_address() const {
  return ask<nvml::PciInfo>(nvml_->pci_info, handle_).map(address_in);
}

Reading<ComputeCapability> NvmlDevice::compute_capability() const {
  int major = 0;
  return ask<int>(nvml_->compute_capability, handle_, &major).map([&](int minor) {
    return ComputeCapability{major, minor};
  });
}

Reading<unsigned> NvmlDevice::minor_number() const {
  return ask<unsigned>(nvml_->minor_number, handle_);
}

Reading<bool> NvmlDevice::mig_enabled() const {
  return ask_current_state(nvml_->mig_mode, handle_);
}

std::vector<NvmlDevice> NvmlDevice::mig_instances() const {
  const auto unlisted = [](const Unknown& why) {
    return InternalError{"The GPU's MIG instances could not be listed.", "NVML answered: " + why.reason + "."};
  };
  const auto slots = ask<unsigned>(nvml_->mig_slot_count, handle_);
  if (slots.failed()) throw unlisted(slots.unknown());
  std::vector<NvmlDevice> instances;
  for (unsigned slot = 0; slots && slot < *slots; ++slot) {
    nvml::Device instance = nullptr;
    const auto result = nvml_->mig_instance.attempt(handle_, slot, &instance);
    if (result == nvml::Result::not_found) continue;  // an empty slot
    const auto unknown = refusal(nvml_->mig_instance.name(), result);
    if (unknown && unknown->failed) throw unlisted(*unknown);
    if (!unknown) instances.push_back({nvml_, instance});
  }
  return instances;
}

Reading<double> NvmlDevice::field(nvml::Field field, unsigned scope) const {
  nvml::FieldValue answer{.field = field, .scope = scope};
  const auto& function = nvml_->field_values;
  if (auto unknown = refusal(function.name(), function.attempt(handle_, 1, &answer))) return *std::move(unknown);
  // A driver that predates the field returns "invalid argument".
  if (answer.result == nvml::Result::invalid_argument) return unknown_for(nvml::Result::function_not_found);
  if (auto unknown = refusal(function.name(), answer.result)) return *std::move(unknown);
  switch (answer.type) {
    case nvml::ValueType::real: return std::bit_cast<double>(answer.value);
    case nvml::ValueType::unsigned_int: return static_cast<double>(static_cast<std::uint32_t>(answer.value));
    case nvml::ValueType::signed_int: return static_cast<double>(static_cast<std::int32_t>(answer.value));
    case nvml::ValueType::unsigned_short: return static_cast<double>(static_cast<std::uint16_t>(answer.value));
    case nvml::ValueType::signed_long_long: return static_cast<double>(static_cast<std::int64_t>(answer.value));
  }
  return static_cast<double>(answer.value);
}

MemoryUse NvmlDevice::memory() const {
  const auto newer = ask<nvml::MemoryV2>(nvml_->memory_v2, handle_);
  if (newer) return {newer->total, newer->reserved, newer->used, newer->free};
  const auto older = ask<nvml::MemoryV1>(nvml_->memory_v1, handle_);
  if (!older) {
    const auto why = *first_unknown(older, newer);
    return {why, why, why, why};
  }
  return {older->total, newer.failed() ? newer.unknown() : Unknown{"this driver counts reserved memory as used"},
          older->used, older->free};
}

Reading<double> NvmlDevice::temperature_celsius() const {
  return ask<unsigned>(nvml_->temperature, handle_, nvml::Sensor::gpu).map(scaled_by(1));
}

Sample NvmlDevice::sample() const {
  // The plain power query averages over a second on most cards, which would hide the start of a load.
  auto milliwatts = field(nvml::Field::instant_power);
  if (!milliwatts) milliwatts = ask<unsigned>(nvml_->power_milliwatts, handle_).map(scaled_by(1));
  const auto memory_celsius = field(nvml::Field::memory_temperature).and_then([](double celsius) -> Reading<double> {
    if (celsius <= 0) return unknown_for(nvml::Result::not_supported);  // a card without the sensor reports 0
    return celsius;
  });
  return {.power_watts = milliwatts.map([](double value) { return value / 1000; }),
          .sm_hertz = clock_hertz(nvml::Clock::multiprocessor),
          .memory_hertz = clock_hertz(nvml::Clock::memory),
          .celsius = temperature_celsius(),
          .memory_celsius = memory_celsius,
          .slowdowns = slowdowns()};
}

Load NvmlDevice::load() const {
  return {ask<nvml::Utilization>(nvml_->utilization, handle_).map(&nvml::Utilization::gpu_percent).map(divided_by(100)),
          temperature_celsius(), ask<unsigned>(nvml_->power_milliwatts, handle_).map(divided_by(1000))};
}

Reading<ComputeMode> NvmlDevice::compute_mode() const {
  return ask<nvml::ComputeMode>(nvml_->compute_mode, handle_).map(to_compute_mode);
}

Reading<std::string> NvmlDevice::virtualization() const {
  return ask<nvml::Virtualization>(nvml_->virtualization, handle_).map(virtualization_name);
}

Modes NvmlDevice::modes() const {
  return {compute_mode(), ask<unsigned>(nvml_->persistence_mode, handle_).map(is_on),
          ask<unsigned>(nvml_->display_active, handle_).map(is_on), virtualization()};
}

Reading<double> NvmlDevice::clock_hertz(nvml::Clock clock) const {
  return ask<unsigned>(nvml_->clock_megahertz, handle_, clock).map(scaled_by(1e6));
}

Reading<double> NvmlDevice::max_clock_hertz(nvml::Clock clock) const {
  return ask<unsigned>(nvml_->max_clock_megahertz, handle_, clock).map(scaled_by(1e6));
}

Clocks NvmlDevice::clocks() const {
  return {clock_hertz(nvml::Clock::multiprocessor), max_clock_hertz(nvml::Clock::multiprocessor),
          clock_hertz(nvml::Clock::memory), max_clock_hertz(nvml::Clock::memory),
          ask<unsigned>(nvml_->memory_bus_bits, handle_)};
}

PcieLink NvmlDevice::link() const {
  return {ask<unsigned>(nvml_->link_generation, handle_), ask<unsigned>(nvml_->max_link_generation, handle_),
          ask<unsigned>(nvml_->link_width, handle_), ask<unsigned>(nvml_->max_link_width, handle_)};
}

Reading<double> NvmlDevice::threshold_celsius(nvml::Threshold threshold) const {
  auto absolute = ask<unsigned>(nvml_->temperature_threshold, handle_, threshold).map(scaled_by(1));
  if (absolute.failed() || (absolute && *absolute > 0) || threshold == nvml::Threshold::target) return absolute;

  // From Ada on, NVML is moving to thresholds that are margins below a reference temperature. The reference is the
  // current temperature plus the current margin.
  auto margin_there =
      field(threshold == nvml::Threshold::shutdown ? nvml::Field::shutdown_margin : nvml::Field::slowdown_margin);
  if (!margin_there) return margin_there;
  const auto margin_now = ask<nvml::TemperatureMargin>(nvml_->temperature_margin, handle_);
  const auto celsius = temperature_celsius();
  if (auto unknown = first_unknown(margin_now, celsius)) return *std::move(unknown);
  return *celsius + margin_now->celsius - *margin_there;
}

PowerAndCooling NvmlDevice::power_and_cooling() const {
  return {ask<unsigned>(nvml_->power_limit, handle_).map(divided_by(1000)),
          ask<unsigned>(nvml_->default_power_limit, handle_).map(divided_by(1000)),
          threshold_celsius(nvml::Threshold::slowdown),
          threshold_celsius(nvml::Threshold::shutdown),
          ask<unsigned>(nvml_->fan_percent, handle_).map(divided_by(100)),
          threshold_celsius(nvml::Threshold::target)};
}

Reading<std::uint64_t> NvmlDevice::ecc_errors(nvml::EccError kind) const {
  return ask<std::uint64_t>(nvml_->ecc_errors, handle_, kind, nvml::EccPeriod::since_driver_load);
}

Ecc NvmlDevice::ecc() const {
  const auto enabled = ask_current_state(nvml_->ecc_mode, handle_);
  const auto count = [&](nvml::EccError kind) -> Reading<std::uint64_t> {
    if (enabled.is(false)) return Unknown{"ECC is off"};
    return ecc_errors(kind);
  };
  return {enabled, count(nvml::EccError::corrected), count(nvml::EccError::uncorrected)};
}

Reading<RowRemapping> NvmlDevice::row_remapping() const {
  RowRemapping rows;
  unsigned pending = 0;
  return ask<unsigned>(nvml_->remapped_rows, handle_, &rows.correctable, &rows.uncorrectable, &pending)
      .map([&](unsigned failed) {
        return RowRemapping{rows.correctable, rows.uncorrectable, is_on(pending), is_on(failed)};
      });
}

Reading<Slowdowns> NvmlDevice::slowdowns() const {
  return ask<std::uint64_t>(nvml_->slowdown_reasons, handle_).map([](std::uint64_t reasons) {
    const auto any_of = [&](std::uint64_t bits) { return (reasons & bits) != 0; };
    return Slowdowns{any_of(nvml::power_cap), any_of(nvml::software_thermal_slowdown),
                     any_of(nvml::hardware_slowdown | nvml::hardware_thermal_slowdown | nvml::power_brake),
                     any_of(nvml::power_brake), any_of(nvml::hardware_thermal_slowdown)};
  });
}

Reading<std::string> NvmlDevice::serial_number() const {
  return ask_text(nvml_->serial_number, handle_);
}

Reading<std::string> NvmlDevice::vbios_version() const {
  return ask_text(nvml_->vbios_version, handle_);
}

}  // namespace gpuinfo::node
