#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "gpuinfo/error.hpp"
#include "gpuinfo/ids.hpp"

// Any function here that needs the driver throws NoDriverError or NoDeviceError where there is none, or no GPU.
namespace gpuinfo {

struct ComputeCapability {
  int major = 0;
  int minor = 0;

  [[nodiscard]] std::string text() const;
  auto operator<=>(const ComputeCapability&) const = default;
};

struct DeviceProperties {
  struct Processors {
    int count = 0;
    double clock_hertz = 0;  // 0 where the driver does not say
    int warp_size = 0;
    int max_threads = 0;  // this and the next three are for each multiprocessor
    int max_blocks = 0;
    int registers = 0;
    int shared_memory_bytes = 0;
    int fp32_to_fp64_ratio = 0;
    int copy_engines = 0;
  };
  struct Memory {
    std::uint64_t total_bytes = 0;
    double clock_hertz = 0;  // this and the bus width are 0 where the driver does not say
    int bus_bits = 0;
    int l2_bytes = 0;
    int constant_bytes = 0;
    int max_pitch_bytes = 0;
    int texture_alignment_bytes = 0;
  };
  struct Limits {
    int threads_per_block = 0;
    int registers_per_block = 0;
    int shared_bytes_per_block = 0;
    int opt_in_shared_bytes_per_block = 0;
    std::array<int, 3> block{};
    std::array<int, 3> grid{};
    std::array<int, 1> texture_1d{};
    std::array<int, 2> texture_2d{};
    std::array<int, 3> texture_3d{};
    std::array<int, 2> layered_texture_1d{};  // the last is the number of layers
    std::array<int, 3> layered_texture_2d{};
  };
  struct Features {
    bool integrated = false;  // its memory is the host's
    bool watchdog = false;    // a display limits how long a kernel may run
    bool concurrent_kernels = false;
    bool stream_priorities = false;
    bool maps_host_memory = false;
    bool unified_addressing = false;
    bool managed_memory = false;
    bool compute_preemption = false;
    bool cooperative_launch = false;
    bool virtual_memory = false;
    bool memory_pools = false;
    bool coherent_host_link = false;  // NVLink, not PCIe, joins it to the host
  };

  std::string name;
  Uuid uuid;
  PciAddress pci_address;
  ComputeCapability compute_capability;
  Processors processors;
  Memory memory;
  Limits limits;
  Features features;

  [[nodiscard]] int cores_per_processor() const;
  [[nodiscard]] double peak_fp32_flops() const;
  [[nodiscard]] std::optional<double> peak_bytes_per_second() const;
  [[nodiscard]] bool supports_double() const { return compute_capability >= ComputeCapability{1, 3}; }
  [[nodiscard]] bool supports_half() const { return compute_capability >= ComputeCapability{5, 3}; }
};

// Ranks devices by throughput, then memory, then compute capability. Equals keep CUDA's order.
class DeviceMap {
 public:
  explicit DeviceMap(std::span<const DeviceProperties> by_ordinal);

  // Both throw UsageError for a device that does not exist.
  [[nodiscard]] Rank rank_of(CudaOrdinal ordinal) const;
  [[nodiscard]] CudaOrdinal ordinal_of(Rank rank) const;

 private:
  std::vector<CudaOrdinal> by_rank_;
};

// None of these three creates a context.
int device_count();
DeviceProperties device_properties(CudaOrdinal ordinal);
const DeviceMap& device_map();

// Makes the device's primary context, which other CUDA libraries share, current on this thread.
void set_device(CudaOrdinal ordinal);
void set_device(Rank rank);

// The device of this thread's current context. A thread that has none is given the fastest device.
CudaOrdinal current_device();

// Gives up all that the library holds on a device. None of its streams or buffers may be used afterwards.
void release_device(CudaOrdinal ordinal) noexcept;

struct MemoryInfo {
  std::uint64_t free_bytes = 0;
  std::uint64_t total_bytes = 0;
};

// As the driver sees the current device.
MemoryInfo memory_info();

}  // namespace gpuinfo
