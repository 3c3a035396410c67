#include "cli/views/info_details.hpp"

#include <array>
#include <span>

#include "cli/views/readings.hpp"

namespace gpuinfo::cli {
namespace {

std::string mode_name(node::ComputeMode mode) {
  return std::array{"default", "exclusive", "prohibited"}.at(static_cast<std::size_t>(mode));
}

List dimensions(std::span<const int> extents) {
  return {{extents.begin(), extents.end()}, " x "};
}

Reading<double> theoretical_bandwidth(const node::Gpu& gpu) {
  const auto& clocks = gpu.details.clocks;
  if (clocks.max_memory_hertz.value_or(0) > 0 && clocks.memory_bus_bits.value_or(0) > 0) {
    return 2 * *clocks.max_memory_hertz * *clocks.memory_bus_bits / 8;
  }
  if (const auto peak = gpu.cuda ? gpu.cuda->properties.peak_bytes_per_second() : std::nullopt) return *peak;
  return Unknown{"the driver gives no memory clock or bus width"};
}

Record clock_fields(const node::Gpu& gpu) {
  const auto& clocks = gpu.details.clocks;
  return Record{}
      .add("processor_hertz", "SM clock", clocks.sm_hertz)
      .add("max_processor_hertz", "Max SM clock", clocks.max_sm_hertz)
      .add("memory_hertz", "Memory clock", clocks.memory_hertz)
      .add("max_memory_hertz", "Max memory clock", clocks.max_memory_hertz)
      .add("memory_bus_width", "Memory bus width (bits)", clocks.memory_bus_bits)
      .add("theoretical_bytes_per_second", "Theoretical bandwidth", theoretical_bandwidth(gpu));
}

Record mode_fields(const node::Gpu& gpu) {
  return Record{}
      .add("compute", "Compute mode", gpu.modes.compute.map(mode_name))
      .add("persistence", "Persistence mode", gpu.modes.persistence)
      .show("MIG mode", gpu.id.mig_enabled)
      .add("display_active", "Display active", gpu.modes.display_active)
      .add("virtualization", "Virtualisation", gpu.modes.virtualization)
      .add("vbios_version", "VBIOS version", gpu.details.vbios_version);
}

Reading<double> unless_zero(double value) {
  if (value <= 0) return Unknown{"the driver does not say"};
  return value;
}

Record sm_fields(const DeviceProperties& device) {
  const auto& processors = device.processors;
  return Record{}
      .add("count", "SM count", processors.count)
      .add("cores_each", "FP32 cores per SM", device.cores_per_processor())
      .add("clock_hertz", "Rated clock", unless_zero(processors.clock_hertz))
      .add("peak_fp32_flops", "Peak FP32", unless_zero(device.peak_fp32_flops()))
      .add("fp32_per_fp64", "FP32 : FP64 rate", processors.fp32_to_fp64_ratio)
      .add("warp_size", "Warp size", processors.warp_size)
      .add("max_threads", "Max threads per SM", processors.max_threads)
      .add("max_blocks", "Max blocks per SM", processors.max_blocks)
      .add("registers", "Registers per SM", processors.registers)
      .add("shared_memory_bytes", "Shared memory per SM", processors.shared_memory_bytes);
}

Record limit_fields(const DeviceProperties& device) {
  const auto& limits = device.limits;
  return Record{}
      .add("global_memory_bytes", "Global memory", device.memory.total_bytes)
      .add("l2_cache_bytes", "L2 cache", device.memory.l2_bytes)
      .add("constant_memory_bytes", "Constant memory", device.memory.constant_bytes)
      .add("threads_per_block", "Threads per block", limits.threads_per_block)
      .add("registers_per_block", "Registers per block", limits.registers_per_block)
      .add("block_shared_memory_bytes", "Shared memory per block", limits.shared_bytes_per_block)
      .add("block_opt_in_shared_memory_bytes", "Opt-in shared memory per block", limits.opt_in_shared_bytes_per_block)
      .add("block", "Max block size", dimensions(limits.block))
      .add("grid", "Max grid size", dimensions(limits.grid))
      .add("texture_1d", "1D texture", dimensions(limits.texture_1d))
      .add("texture_2d", "2D texture", dimensions(limits.texture_2d))
      .add("texture_3d", "3D texture", dimensions(limits.texture_3d))
      .add("layered_texture_1d", "Layered 1D texture", dimensions(limits.layered_texture_1d))
      .add("layered_texture_2d", "Layered 2D texture", dimensions(limits.layered_texture_2d))
      .add("texture_alignment_bytes", "Texture alignment", device.memory.texture_alignment_bytes)
      .add("pitch_bytes", "Max pitch", device.memory.max_pitch_bytes);
}

Record feature_fields(const DeviceProperties& device) {
  const auto& features = device.features;
  return Record{}
      .add("copy_engines", "Copy engines", device.processors.copy_engines)
      .add("double_precision", "Double precision", device.supports_double())
      .add("half_precision", "Half precision", device.supports_half())
      .add("concurrent_kernels", "Concurrent kernels", features.concurrent_kernels)
      .add("stream_priorities", "Stream priorities", features.stream_priorities)
      .add("kernel_time_limit", "Time limit on kernels", features.watchdog)
      .add("integrated", "Integrated", features.integrated)
      .add("maps_host_memory", "Maps host memory", features.maps_host_memory)
      .add("unified_addressing", "Unified addressing", features.unified_addressing)
      .add("managed_memory", "Managed memory", features.managed_memory)
      .add("virtual_memory_management", "Virtual memory management", features.virtual_memory)
      .add("memory_pools", "Stream-ordered allocation", features.memory_pools)
      .add("compute_preemption", "Compute preemption", features.compute_preemption)
      .add("cooperative_launch", "Cooperative launch", features.cooperative_launch);
}

}  // namespace

Record hardware_details(const node::Gpu& gpu) {
  return Record{}
      .add("clocks", "Clocks", clock_fields(gpu))
      .add("power", "Power and cooling", power_fields(gpu.details.power))
      .add("ecc", "ECC", ecc_fields(gpu.details.ecc))
      .add("pcie", "PCIe link", link_fields(gpu.details.link))
      .add("modes", "Modes and firmware", mode_fields(gpu));
}

Record cuda_details(const node::Gpu& gpu) {
  if (!gpu.cuda) {
    const auto unknown = gpu.cuda.unknown();
    return Record{}
        .add_data("multiprocessors", unknown)
        .add("limits", "CUDA limits", unknown)
        .add_data("features", unknown);
  }
  const auto& device = gpu.cuda->properties;
  return Record{}
      .add("multiprocessors", "SMs", sm_fields(device))
      .add("limits", "CUDA limits", limit_fields(device))
      .add("features", "Features", feature_fields(device));
}

}  // namespace gpuinfo::cli
