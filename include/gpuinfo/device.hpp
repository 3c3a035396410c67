#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "gpuinfo/error.hpp"
#include "gpuinfo/ids.hpp"

// Any thread may call these functions, and none is ordered on a stream. A function that takes an ordinal or a rank
// throws UsageError if there is no such device. error.hpp lists what any driver call can throw.
namespace gpuinfo {

struct ComputeCapability {
  int major = 0;
  int minor = 0;

  [[nodiscard]] std::string text() const;
  auto operator<=>(const ComputeCapability&) const = default;
};

struct DeviceProperties {
  // The streaming multiprocessors (SMs).
  struct Processors {
    int count = 0;
    double clock_hertz = 0;  // 0 where the driver does not say
    int warp_size = 0;
    int max_threads = 0;  // this and the next three are per SM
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
    bool integrated = false;  // the GPU shares the host's memory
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
    bool coherent_host_link = false;  // the GPU is connected to the host by NVLink, not PCIe
  };

  std::string name;
  Uuid uuid;
  PciAddress pci_address;
  ComputeCapability compute_capability;
  Processors processors;
  Memory memory;
  Limits limits;
  Features features;

  // These only compute from the members above. The memory's peak is empty if its clock or bus width is unknown.
  [[nodiscard]] int cores_per_processor() const;
  [[nodiscard]] double peak_fp32_flops() const;
  [[nodiscard]] std::optional<double> peak_bytes_per_second() const;
  [[nodiscard]] bool supports_double() const { return compute_capability >= ComputeCapability{1, 3}; }
  [[nodiscard]] bool supports_half() const { return compute_capability >= ComputeCapability{5, 3}; }
};

// Ranks devices by FP32 throughput, then memory size, then compute capability. Equal devices keep CUDA's order.
// It is immutable, and makes no driver call.
class DeviceMap {
 public:
  explicit DeviceMap(std::span<const DeviceProperties> by_ordinal);

  // Both throw UsageError for a device that does not exist.
  [[nodiscard]] Rank rank_of(CudaOrdinal ordinal) const;
  [[nodiscard]] CudaOrdinal ordinal_of(Rank rank) const;

 private:
  std::vector<CudaOrdinal> by_rank_;
};

// These three create no context. device_count throws NoDeviceError instead of returning 0.
int device_count();
DeviceProperties device_properties(CudaOrdinal ordinal);
const DeviceMap& device_map();

// Makes the device's primary context, which other CUDA libraries share, current on this thread.
void set_device(CudaOrdinal ordinal);
void set_device(Rank rank);

// The device of this thread's current context. If the thread has no context, this calls set_device(Rank{0}) first,
// and so does every function that works "in the current context".
CudaOrdinal current_device();

// Waits for the device's streams, destroys them and its pools, and releases its primary context. Destroy the pools'
// Buffers first. No other thread may use the device meanwhile. References from default_stream, device_pool and
// pinned_pool become invalid. Any other Stream of the device is then idle, and queueing work on it or calling
// synchronize() throws UsageError.
void release_device(CudaOrdinal ordinal) noexcept;

struct MemoryInfo {
  std::uint64_t free_bytes = 0;
  std::uint64_t total_bytes = 0;
};

// The current device's memory, from cuMemGetInfo. What a pool has cached does not count as free.
MemoryInfo memory_info();

}  // namespace gpuinfo
