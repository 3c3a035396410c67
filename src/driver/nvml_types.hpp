#pragma once

#include <array>
#include <cstdint>

// The part of NVML's binary interface that gpuinfo uses, declared here because some toolkits lack nvml.h.
// tests/unit/driver/nvml_layout_test.cpp compares it with the real header.
// NOLINTBEGIN(performance-enum-size): these have the size of C's enums
namespace gpuinfo::nvml {

struct OpaqueDevice;
using Device = OpaqueDevice*;

enum class Result : int {
  success = 0,
  invalid_argument = 2,
  not_supported = 3,
  no_permission = 4,
  not_found = 6,
  insufficient_size = 7,
  insufficient_power = 8,
  driver_not_loaded = 9,
  timeout = 10,
  interrupt_problem = 11,
  function_not_found = 13,
  corrupted_inforom = 14,
  gpu_is_lost = 15,
  reset_required = 16,
  blocked_by_system = 17,
  version_mismatch = 18,
  struct_version_mismatch = 25,
  deprecated = 26,
  not_ready = 27,
  invalid_state = 29,
  unknown = 999,
};

enum class Clock : int { multiprocessor = 1, memory = 2 };
enum class Sensor : int { gpu = 0 };
enum class Threshold : int { shutdown = 0, slowdown = 1, target = 5 };
enum class ComputeMode : int { shared = 0, prohibited = 2, exclusive_process = 3 };
enum class Virtualization : int { none = 0, passthrough = 1, vgpu = 2 };
enum class EccError : int { corrected = 0, uncorrected = 1 };
enum class EccPeriod : int { since_driver_load = 0 };

inline constexpr std::uint64_t value_not_available = ~std::uint64_t{0};
inline constexpr unsigned text_capacity = 96;

// Bits of the throttle reason mask.
inline constexpr std::uint64_t power_cap = 0x4;
inline constexpr std::uint64_t hardware_slowdown = 0x8;
inline constexpr std::uint64_t software_thermal_slowdown = 0x20;
inline constexpr std::uint64_t hardware_thermal_slowdown = 0x40;
inline constexpr std::uint64_t power_brake = 0x80;

struct PciInfo {
  std::array<char, 16> legacy_bus_id;
  unsigned domain;
  unsigned bus;
  unsigned device;
  unsigned device_id;
  unsigned subsystem_id;
  std::array<char, 32> bus_id;
};

// Its `used` includes what the driver reserves for itself.
struct MemoryV1 {
  std::uint64_t total;
  std::uint64_t free;
  std::uint64_t used;
};

struct MemoryV2 {
  unsigned version = sizeof(MemoryV2) | (2U << 24U);
  std::uint64_t total = 0;
  std::uint64_t reserved = 0;
  std::uint64_t free = 0;
  std::uint64_t used = 0;
};

struct Process {
  unsigned pid;
  std::uint64_t used_bytes;
  unsigned gpu_instance;
  unsigned compute_instance;
};

enum class Field : unsigned {
  // These four are of all links.
  nvlink_flit_crc_errors = 38,
  nvlink_data_crc_errors = 45,
  nvlink_replays = 52,
  nvlink_recoveries = 59,
  memory_temperature = 82,
  nvlink_megabytes_per_second = 90,
  // The next four, and Blackwell's counters, are per link: FieldValue::scope has the link's number.
  link_replays = 161,
  link_recoveries = 162,
  link_crc_errors = 163,
  link_state = 165,
  instant_power = 186,
  // Degrees below the card's reference temperature, so mostly negative.
  shutdown_margin = 193,
  slowdown_margin = 194,
  blackwell_failed_recoveries = 214,
  blackwell_recoveries = 215,
  recovery_action = 230,
};
inline constexpr unsigned link_asleep = 2;  // a value of Field::link_state
enum class ValueType : int {
  real = 0,
  unsigned_int = 1,
  signed_long_long = 4,
  signed_int = 5,
  unsigned_short = 6
};  // others have 64 bits

struct FieldValue {
  Field field{};  // NOLINT(bugprone-invalid-enum-default-initialization): the caller sets it
  unsigned scope = 0;
  std::int64_t timestamp = 0;
  std::int64_t latency = 0;
  ValueType type{};
  Result result{};
  std::uint64_t value = 0;
};

struct SramErrors {
  unsigned version = sizeof(SramErrors) | (1U << 24U);
  std::array<std::uint64_t, 11> counts{};
  unsigned threshold_exceeded = 0;
};

enum class FabricState : std::uint8_t { not_supported = 0, not_started = 1, in_progress = 2, completed = 3 };

struct FabricInfo {
  std::array<std::uint8_t, 16> cluster;
  Result status;
  unsigned clique;
  FabricState state;
};

// Version 2 is the same without the summary.
struct FabricHealth {
  unsigned version = sizeof(FabricHealth) | (3U << 24U);
  FabricInfo info{};
  unsigned mask = 0;
  std::uint8_t summary = 0;
};
inline constexpr unsigned fabric_health_v2 = (sizeof(FabricHealth) - 4) | (2U << 24U);

// Two-bit fields of FabricHealth::mask, in which 1 means true.
inline constexpr unsigned degraded_bandwidth_shift = 0;
inline constexpr unsigned route_recovery_shift = 2;
inline constexpr unsigned route_unhealthy_shift = 4;
inline constexpr unsigned access_timeout_shift = 6;
// A four-bit field, in which 0 means unknown and 1 correct.
inline constexpr unsigned configuration_shift = 8;
inline constexpr std::uint8_t fabric_unhealthy = 2;
inline constexpr std::uint8_t fabric_limited_capacity = 3;

struct RepairStatus {
  unsigned version = sizeof(RepairStatus) | (1U << 24U);
  unsigned channel_pending = 0;
  unsigned tpc_pending = 0;
};

struct TemperatureMargin {
  unsigned version = sizeof(TemperatureMargin) | (1U << 24U);
  int celsius = 0;
};

enum class LinkEnd : int { gpu = 0, nvswitch = 2 };
enum class CommonAncestor : int {
  same_board = 0,
  one_switch = 10,
  several_switches = 20,
  host_bridge = 30,
  numa_node = 40,
  system = 50
};

struct OpaqueEventSet;
using EventSet = OpaqueEventSet*;

inline constexpr std::uint64_t xid_event = 0x8;
inline constexpr unsigned max_nvlinks = 36;

struct EventData {
  Device device;
  std::uint64_t type;
  std::uint64_t data;
  unsigned gpu_instance;
  unsigned compute_instance;
};

struct Utilization {
  unsigned gpu_percent;
  unsigned memory_percent;
};

}  // namespace gpuinfo::nvml
// NOLINTEND(performance-enum-size)
