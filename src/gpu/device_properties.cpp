#include <fmt/format.h>

#include "gpu/native.hpp"
#include "gpuinfo/device.hpp"

namespace gpuinfo {
namespace {

class Attributes {
 public:
  explicit Attributes(CUdevice device) : device_{device} {}

  // An attribute that an older driver does not know reads as 0.
  int operator()(CUdevice_attribute attribute) const {
    int value = 0;
    const auto result = cuda().device_attribute.attempt(&value, attribute, device_);
    if (result == CUDA_SUCCESS) return value;
    if (result == CUDA_ERROR_INVALID_VALUE || result == CUDA_ERROR_NOT_SUPPORTED) return 0;
    cuda().device_attribute.fail(result);
  }
  [[nodiscard]] bool has(CUdevice_attribute attribute) const { return (*this)(attribute) != 0; }

 private:
  CUdevice device_;
};

std::string read_name(CUdevice device) {
  std::array<char, 256> name{};
  cuda().device_name(name.data(), name.size() - 1, device);
  return name.data();
}

Uuid read_uuid(CUdevice device) {
  CUuuid uuid{};
  cuda().device_uuid(&uuid, device);
  std::string text = "GPU";
  for (std::size_t i = 0; const char byte : uuid.bytes) {
    const bool starts_group = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
    text += fmt::format("{}{:02x}", starts_group ? "-" : "", static_cast<unsigned char>(byte));
    ++i;
  }
  return {text};
}

DeviceProperties::Processors read_processors(const Attributes& get) {
  return {.count = get(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
          .clock_hertz = 1e3 * get(CU_DEVICE_ATTRIBUTE_CLOCK_RATE),
          .warp_size = get(CU_DEVICE_ATTRIBUTE_WARP_SIZE),
          .max_threads = get(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR),
          .max_blocks = get(CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR),
          .registers = get(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR),
          .shared_memory_bytes = get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR),
          .fp32_to_fp64_ratio = get(CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO),
          .copy_engines = get(CU_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT)};
}

DeviceProperties::Memory read_memory(CUdevice device, const Attributes& get) {
  std::size_t total_bytes = 0;
  cuda().device_memory(&total_bytes, device);
  return {.total_bytes = total_bytes,
          .clock_hertz = 1e3 * get(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE),
          .bus_bits = get(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH),
          .l2_bytes = get(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE),
          .constant_bytes = get(CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY),
          .max_pitch_bytes = get(CU_DEVICE_ATTRIBUTE_MAX_PITCH),
          .texture_alignment_bytes = get(CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT)};
}

DeviceProperties::Limits read_limits(const Attributes& get) {
  return {.threads_per_block = get(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK),
          .registers_per_block = get(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK),
          .shared_bytes_per_block = get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK),
          .opt_in_shared_bytes_per_block = get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
          .block = {get(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X), get(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y),
                    get(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z)},
          .grid = {get(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X), get(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y),
                   get(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z)},
          .texture_1d = {get(CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE1D_WIDTH)},
          .texture_2d = {get(CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_WIDTH),
                         get(CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_HEIGHT)},
          .texture_3d = {get(CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE3D_WIDTH),
                         get(CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE3D_HEIGHT),
                         get(CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE3D_DEPTH)},
          .layered_texture_1d = {get(CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE1D_LAYERED_WIDTH),
                                 get(CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE1D_LAYERED_LAYERS)},
          .layered_texture_2d = {get(CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LAYERED_WIDTH),
                                 get(CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LAYERED_HEIGHT),
                                 get(CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_LAYERED_LAYERS)}};
}

DeviceProperties::Features read_features(const Attributes& get) {
  return {.integrated = get.has(CU_DEVICE_ATTRIBUTE_INTEGRATED),
          .watchdog = get.has(CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT),
          .concurrent_kernels = get.has(CU_DEVICE_ATTRIBUTE_CONCURRENT_KERNELS),
          .stream_priorities = get.has(CU_DEVICE_ATTRIBUTE_STREAM_PRIORITIES_SUPPORTED),
          .maps_host_memory = get.has(CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY),
          .unified_addressing = get.has(CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING),
          .managed_memory = get.has(CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY),
          .compute_preemption = get.has(CU_DEVICE_ATTRIBUTE_COMPUTE_PREEMPTION_SUPPORTED),
          .cooperative_launch = get.has(CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH),
          .virtual_memory = get.has(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED),
          .memory_pools = get.has(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED),
          .coherent_host_link = get.has(CU_DEVICE_ATTRIBUTE_HOST_NATIVE_ATOMIC_SUPPORTED)};
}

}  // namespace

std::string ComputeCapability::text() const {
  return fmt::format("{}.{}", major, minor);
}

int DeviceProperties::cores_per_processor() const {
  const auto [major, minor] = compute_capability;
  if (major <= 3) return 192;
  const bool narrow = major == 7 || (minor == 0 && (major == 6 || major == 8));
  return narrow ? 64 : 128;  // every architecture since 8.6 has 128, so one that is newer than this code gets that
}

double DeviceProperties::peak_fp32_flops() const {
  return 2.0 * processors.count * cores_per_processor() * processors.clock_hertz;
}

std::optional<double> DeviceProperties::peak_bytes_per_second() const {
  if (memory.clock_hertz <= 0 || memory.bus_bits <= 0) return std::nullopt;
  return 2 * memory.clock_hertz * memory.bus_bits / 8;
}

DeviceProperties device_properties(CudaOrdinal ordinal) {
  const CUdevice device = native(ordinal);
  const Attributes get{device};
  const auto pci = [&](CUdevice_attribute part) { return static_cast<std::uint32_t>(get(part)); };
  return {.name = read_name(device),
          .uuid = read_uuid(device),
          .pci_address = {pci(CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID), pci(CU_DEVICE_ATTRIBUTE_PCI_BUS_ID),
                          pci(CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID), 0},
          .compute_capability = {get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
                                 get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)},
          .processors = read_processors(get),
          .memory = read_memory(device, get),
          .limits = read_limits(get),
          .features = read_features(get)};
}

}  // namespace gpuinfo
