#pragma once

#include <optional>
#include <vector>

#include "job/inject/ring.hpp"

// Only NVML knows what a process's context takes. The tracer loads it into a job only to keep a ledger.
namespace gpuinfo::job::inject {

// nvmlMemory_t and nvmlMemory_v2_t
struct NvmlMemory {
  std::uint64_t total, free, used;
};
struct NvmlMemoryV2 {
  unsigned version;
  std::uint64_t total, reserved, free, used;
};

class NvmlGpu {
 public:
  struct Process {
    unsigned pid;
    std::uint64_t used_bytes;
    unsigned gpu_instance, compute_instance;
  };

  static std::optional<NvmlGpu> open(const GpuId& id);

  // Of a handle that the job has got.
  static std::optional<GpuId> id_of(void* handle);

  // Those whose memory NVML gives.
  [[nodiscard]] std::vector<Process> processes() const;
  [[nodiscard]] std::optional<NvmlMemory> memory() const;

 private:
  void* handle_ = nullptr;
};

}  // namespace gpuinfo::job::inject
