// The simulated NVML's field values, and the temperature margin that goes with two of them.

#include <span>

#include "libraries/nvml.hpp"

namespace {

using namespace gpuinfo::nvml;

// An H100's temperature thresholds.
constexpr int reference_celsius = 87;
constexpr int slowdown_margin_celsius = -2;
constexpr int shutdown_margin_celsius = -8;

bool has_temperature_margins(const standin::Card& card) {
  return card.major > 8 || (card.major == 8 && card.minor == 9);
}

std::optional<std::int64_t> given_if(bool supported, std::int64_t value) {
  return supported ? std::optional{value} : std::nullopt;
}

std::optional<std::int64_t> field_of(const Subject& it, Field field, unsigned link) {
  const auto& now = it.now;
  const bool is_blackwell = it.card.major >= 10;
  const bool has_link = link < now.nvlinks;
  // All of the scenario's NVLink errors are reported on the first link.
  const auto on_link = [link](unsigned count) { return link == 0 ? count : 0; };
  switch (field) {
    case Field::nvlink_recoveries: return given_if(now.nvlinks > 0 && !is_blackwell, now.nvlink_recoveries);
    case Field::nvlink_flit_crc_errors: return given_if(now.nvlinks > 0 && it.card.major < 9, now.nvlink_crc_errors);
    case Field::nvlink_data_crc_errors: return given_if(now.nvlinks > 0 && it.card.major < 9, 0);
    case Field::nvlink_replays: return given_if(now.nvlinks > 0 && it.card.major < 9, now.nvlink_replays);
    case Field::link_crc_errors: return given_if(has_link && it.card.major == 9, on_link(now.nvlink_crc_errors));
    case Field::link_replays: return given_if(has_link && it.card.major == 9, on_link(now.nvlink_replays));
    case Field::link_recoveries: return given_if(has_link && !is_blackwell, on_link(now.nvlink_recoveries));
    case Field::blackwell_recoveries: return given_if(has_link && is_blackwell, on_link(now.nvlink_recoveries));
    case Field::blackwell_failed_recoveries:
      return given_if(has_link && is_blackwell, on_link(now.failed_nvlink_recoveries));
    case Field::link_state:
      return given_if(has_link, link < now.active_nvlinks ? 1 : link < now.working_nvlinks() ? link_asleep : 0);
    case Field::nvlink_megabytes_per_second:
      return given_if(now.nvlinks > 0, now.active_nvlinks > 0 ? it.card.nvlink_megabytes_per_second : 0);
    case Field::slowdown_margin: return given_if(has_temperature_margins(it.card), slowdown_margin_celsius);
    case Field::shutdown_margin: return given_if(has_temperature_margins(it.card), shutdown_margin_celsius);
    case Field::memory_temperature: return now.memory_celsius;
    case Field::instant_power: return now.watts * 1000;
    case Field::recovery_action: return now.recovery_action;
  }
  return std::nullopt;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are NVML's
EXPORTED nvmlDeviceGetFieldValues(Device device, int count, FieldValue* values) {
  return query(__func__, device, [&](const Subject& it) {
    for (auto& each : std::span{values, static_cast<std::size_t>(count)}) {
      const auto value = field_of(it, each.field, each.scope);
      each.result = value ? Result::success : Result::not_supported;
      each.type = value.value_or(0) < 0 ? ValueType::signed_int : ValueType::unsigned_int;
      // The rest of the union is not cleared.
      each.value = 0xdead'0000'0000U + static_cast<std::uint32_t>(value.value_or(0));
    }
  });
}

EXPORTED nvmlDeviceGetMarginTemperature(Device device, TemperatureMargin* margin) {
  if (margin->version != 0x01000008) return Result::struct_version_mismatch;
  return query(__func__, device, [&](const Subject& it) {
    margin->celsius = reference_celsius - static_cast<int>(it.now.celsius);
    return has_temperature_margins(it.card) ? Result::success : Result::not_supported;
  });
}
// NOLINTEND(readability-identifier-naming)
