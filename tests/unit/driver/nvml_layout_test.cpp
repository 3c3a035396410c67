// Compares our declarations with NVIDIA's own. It is built only where nvml.h is found.

#include <cstddef>

#include <nvml.h>

#include "driver/nvml_types.hpp"
#include "support/catch.hpp"

namespace gpuinfo::nvml {

#define SAME_MEMBER(Ours, ours, Theirs, theirs)            \
  CHECK(sizeof(Ours) == sizeof(Theirs));                   \
  CHECK(offsetof(Ours, ours) == offsetof(Theirs, theirs)); \
  CHECK(sizeof(Ours::ours) == sizeof(Theirs::theirs))
#define SAME_VALUE(ours, theirs) CHECK(static_cast<std::uint64_t>(ours) == static_cast<std::uint64_t>(theirs))

TEST_CASE("our structs have NVML's layout", "[nvml]") {
  SAME_MEMBER(PciInfo, domain, nvmlPciInfo_t, domain);
  SAME_MEMBER(PciInfo, bus, nvmlPciInfo_t, bus);
  SAME_MEMBER(PciInfo, device, nvmlPciInfo_t, device);
  SAME_MEMBER(PciInfo, bus_id, nvmlPciInfo_t, busId);
  SAME_MEMBER(MemoryV1, free, nvmlMemory_t, free);
  SAME_MEMBER(MemoryV1, used, nvmlMemory_t, used);
  SAME_MEMBER(MemoryV2, total, nvmlMemory_v2_t, total);
  SAME_MEMBER(MemoryV2, reserved, nvmlMemory_v2_t, reserved);
  SAME_MEMBER(MemoryV2, free, nvmlMemory_v2_t, free);
  SAME_MEMBER(MemoryV2, used, nvmlMemory_v2_t, used);
  SAME_MEMBER(Process, pid, nvmlProcessInfo_v2_t, pid);
  SAME_MEMBER(Process, used_bytes, nvmlProcessInfo_v2_t, usedGpuMemory);
  SAME_MEMBER(Utilization, gpu_percent, nvmlUtilization_t, gpu);
  SAME_MEMBER(FieldValue, field, nvmlFieldValue_t, fieldId);
  SAME_MEMBER(FieldValue, type, nvmlFieldValue_t, valueType);
  SAME_MEMBER(FieldValue, result, nvmlFieldValue_t, nvmlReturn);
  SAME_MEMBER(FieldValue, value, nvmlFieldValue_t, value);
  SAME_MEMBER(SramErrors, threshold_exceeded, nvmlEccSramErrorStatus_v1_t, bThresholdExceeded);
  SAME_MEMBER(FabricInfo, status, nvmlGpuFabricInfo_t, status);
  SAME_MEMBER(FabricInfo, state, nvmlGpuFabricInfo_t, state);
  SAME_MEMBER(FieldValue, scope, nvmlFieldValue_t, scopeId);
  SAME_MEMBER(FabricHealth, mask, nvmlGpuFabricInfo_v3_t, healthMask);
  SAME_MEMBER(FabricHealth, summary, nvmlGpuFabricInfo_v3_t, healthSummary);
  CHECK(offsetof(FabricHealth, info) + offsetof(FabricInfo, state) == offsetof(nvmlGpuFabricInfo_v3_t, state));
  CHECK(offsetof(FabricHealth, mask) == offsetof(nvmlGpuFabricInfo_v2_t, healthMask));
  SAME_MEMBER(RepairStatus, channel_pending, nvmlRepairStatus_v1_t, bChannelRepairPending);
  SAME_MEMBER(RepairStatus, tpc_pending, nvmlRepairStatus_v1_t, bTpcRepairPending);
  SAME_MEMBER(TemperatureMargin, celsius, nvmlMarginTemperature_v1_t, marginTemperature);
  SAME_MEMBER(EventData, data, nvmlEventData_t, eventData);
}

TEST_CASE("our constants have NVML's values", "[nvml]") {
  SAME_VALUE(MemoryV2{}.version, nvmlMemory_v2);
  SAME_VALUE(SramErrors{}.version, nvmlEccSramErrorStatus_v1);
  SAME_VALUE(Result::not_supported, NVML_ERROR_NOT_SUPPORTED);
  SAME_VALUE(Result::no_permission, NVML_ERROR_NO_PERMISSION);
  SAME_VALUE(Result::not_found, NVML_ERROR_NOT_FOUND);
  SAME_VALUE(Result::insufficient_size, NVML_ERROR_INSUFFICIENT_SIZE);
  SAME_VALUE(Result::insufficient_power, NVML_ERROR_INSUFFICIENT_POWER);
  SAME_VALUE(Result::driver_not_loaded, NVML_ERROR_DRIVER_NOT_LOADED);
  SAME_VALUE(Result::timeout, NVML_ERROR_TIMEOUT);
  SAME_VALUE(Result::interrupt_problem, NVML_ERROR_IRQ_ISSUE);
  SAME_VALUE(Result::function_not_found, NVML_ERROR_FUNCTION_NOT_FOUND);
  SAME_VALUE(Result::gpu_is_lost, NVML_ERROR_GPU_IS_LOST);
  SAME_VALUE(Result::reset_required, NVML_ERROR_RESET_REQUIRED);
  SAME_VALUE(Result::blocked_by_system, NVML_ERROR_OPERATING_SYSTEM);
  SAME_VALUE(Result::version_mismatch, NVML_ERROR_LIB_RM_VERSION_MISMATCH);
  SAME_VALUE(Result::struct_version_mismatch, NVML_ERROR_ARGUMENT_VERSION_MISMATCH);
  SAME_VALUE(Result::corrupted_inforom, NVML_ERROR_CORRUPTED_INFOROM);
  SAME_VALUE(Result::deprecated, NVML_ERROR_DEPRECATED);
  SAME_VALUE(Result::not_ready, NVML_ERROR_NOT_READY);
  SAME_VALUE(Result::invalid_state, NVML_ERROR_INVALID_STATE);
  SAME_VALUE(Field::memory_temperature, NVML_FI_DEV_MEMORY_TEMP);
  SAME_VALUE(Field::instant_power, NVML_FI_DEV_POWER_INSTANT);
  SAME_VALUE(ValueType::real, NVML_VALUE_TYPE_DOUBLE);
  SAME_VALUE(ValueType::signed_int, NVML_VALUE_TYPE_SIGNED_INT);
  SAME_VALUE(ValueType::signed_long_long, NVML_VALUE_TYPE_SIGNED_LONG_LONG);
  SAME_VALUE(ValueType::unsigned_short, NVML_VALUE_TYPE_UNSIGNED_SHORT);
  SAME_VALUE(Result::unknown, NVML_ERROR_UNKNOWN);
  SAME_VALUE(Clock::multiprocessor, NVML_CLOCK_SM);
  SAME_VALUE(Clock::memory, NVML_CLOCK_MEM);
  SAME_VALUE(Sensor::gpu, NVML_TEMPERATURE_GPU);
  SAME_VALUE(Threshold::shutdown, NVML_TEMPERATURE_THRESHOLD_SHUTDOWN);
  SAME_VALUE(Threshold::slowdown, NVML_TEMPERATURE_THRESHOLD_SLOWDOWN);
  SAME_VALUE(ComputeMode::prohibited, NVML_COMPUTEMODE_PROHIBITED);
  SAME_VALUE(ComputeMode::exclusive_process, NVML_COMPUTEMODE_EXCLUSIVE_PROCESS);
  SAME_VALUE(Virtualization::passthrough, NVML_GPU_VIRTUALIZATION_MODE_PASSTHROUGH);
  SAME_VALUE(Virtualization::vgpu, NVML_GPU_VIRTUALIZATION_MODE_VGPU);
  SAME_VALUE(EccError::uncorrected, NVML_MEMORY_ERROR_TYPE_UNCORRECTED);
  SAME_VALUE(EccError::uncorrected, NVML_PAGE_RETIREMENT_CAUSE_DOUBLE_BIT_ECC_ERROR);
  SAME_VALUE(EccPeriod::since_driver_load, NVML_VOLATILE_ECC);
  SAME_VALUE(Field::nvlink_recoveries, NVML_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL);
  SAME_VALUE(Field::recovery_action, NVML_FI_DEV_GET_GPU_RECOVERY_ACTION);
  SAME_VALUE(ValueType::unsigned_int, NVML_VALUE_TYPE_UNSIGNED_INT);
  SAME_VALUE(FabricState::not_started, NVML_GPU_FABRIC_STATE_NOT_STARTED);
  SAME_VALUE(FabricState::completed, NVML_GPU_FABRIC_STATE_COMPLETED);
  SAME_VALUE(power_cap, nvmlClocksThrottleReasonSwPowerCap);
  SAME_VALUE(hardware_slowdown, nvmlClocksThrottleReasonHwSlowdown);
  SAME_VALUE(software_thermal_slowdown, nvmlClocksThrottleReasonSwThermalSlowdown);
  SAME_VALUE(hardware_thermal_slowdown, nvmlClocksThrottleReasonHwThermalSlowdown);
  SAME_VALUE(power_brake, nvmlClocksThrottleReasonHwPowerBrakeSlowdown);
  SAME_VALUE(xid_event, nvmlEventTypeXidCriticalError);
  SAME_VALUE(text_capacity, NVML_DEVICE_UUID_V2_BUFFER_SIZE);
}

TEST_CASE("our constants for links, the fabric and the topology have NVML's values", "[nvml]") {
  SAME_VALUE(FabricHealth{}.version, nvmlGpuFabricInfo_v3);
  SAME_VALUE(fabric_health_v2, nvmlGpuFabricInfo_v2);
  SAME_VALUE(RepairStatus{}.version, nvmlRepairStatus_v1);
  SAME_VALUE(TemperatureMargin{}.version, nvmlMarginTemperature_v1);
  SAME_VALUE(Field::nvlink_megabytes_per_second, NVML_FI_DEV_NVLINK_SPEED_MBPS_COMMON);
  SAME_VALUE(Field::link_recoveries, NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY);
  SAME_VALUE(Field::nvlink_flit_crc_errors, NVML_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL);
  SAME_VALUE(Field::nvlink_data_crc_errors, NVML_FI_DEV_NVLINK_CRC_DATA_ERROR_COUNT_TOTAL);
  SAME_VALUE(Field::nvlink_replays, NVML_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL);
  SAME_VALUE(Field::link_replays, NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY);
  SAME_VALUE(Field::link_crc_errors, NVML_FI_DEV_NVLINK_ERROR_DL_CRC);
  SAME_VALUE(Threshold::target, NVML_TEMPERATURE_THRESHOLD_ACOUSTIC_CURR);
  SAME_VALUE(Field::link_state, NVML_FI_DEV_NVLINK_GET_STATE);
  SAME_VALUE(link_asleep, NVML_NVLINK_STATE_SLEEP);
  SAME_VALUE(Field::shutdown_margin, NVML_FI_DEV_TEMPERATURE_SHUTDOWN_TLIMIT);
  SAME_VALUE(Field::slowdown_margin, NVML_FI_DEV_TEMPERATURE_SLOWDOWN_TLIMIT);
  SAME_VALUE(Field::blackwell_failed_recoveries, NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_FAILED_EVENTS);
  SAME_VALUE(Field::blackwell_recoveries, NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS);
  SAME_VALUE(FabricState::in_progress, NVML_GPU_FABRIC_STATE_IN_PROGRESS);
  SAME_VALUE(degraded_bandwidth_shift, NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_DEGRADED_BW);
  SAME_VALUE(route_recovery_shift, NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_ROUTE_RECOVERY);
  SAME_VALUE(route_unhealthy_shift, NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_ROUTE_UNHEALTHY);
  SAME_VALUE(access_timeout_shift, NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_ACCESS_TIMEOUT_RECOVERY);
  SAME_VALUE(configuration_shift, NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_INCORRECT_CONFIGURATION);
  SAME_VALUE(fabric_unhealthy, NVML_GPU_FABRIC_HEALTH_SUMMARY_UNHEALTHY);
  SAME_VALUE(fabric_limited_capacity, NVML_GPU_FABRIC_HEALTH_SUMMARY_LIMITED_CAPACITY);
  SAME_VALUE(LinkEnd::gpu, NVML_NVLINK_DEVICE_TYPE_GPU);
  SAME_VALUE(LinkEnd::nvswitch, NVML_NVLINK_DEVICE_TYPE_SWITCH);
  SAME_VALUE(CommonAncestor::one_switch, NVML_TOPOLOGY_SINGLE);
  SAME_VALUE(CommonAncestor::several_switches, NVML_TOPOLOGY_MULTIPLE);
  SAME_VALUE(CommonAncestor::host_bridge, NVML_TOPOLOGY_HOSTBRIDGE);
  SAME_VALUE(CommonAncestor::numa_node, NVML_TOPOLOGY_NODE);
  SAME_VALUE(CommonAncestor::system, NVML_TOPOLOGY_SYSTEM);
}

}  // namespace gpuinfo::nvml
