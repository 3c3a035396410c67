#pragma once

#include "job/inject/policies/nvml.hpp"

namespace gpuinfo::job::inject {

// Measures what this process takes of a GPU beyond its requests: its context, its kernels' code and stacks, and the
// driver's rounding. That grows as kernels are first used. It is not thread-safe.
class ContextMeter {
 public:
  // Make this before the context, so that it can tell which of NVML's processes is this one.
  explicit ContextMeter(const GpuId& id);

  // What NVML says that this process uses in all. `requested_bytes` is what it has asked for.
  std::optional<std::uint64_t> used_bytes(std::uint64_t requested_bytes);

  // As on WSL, where NVML has no figures for processes. The context then counts with its size at its creation.
  [[nodiscard]] bool is_approximate() const { return own_pids_.empty(); }

  // The handle never changes, so any thread may ask.
  [[nodiscard]] std::optional<std::uint64_t> free_bytes() const;

 private:
  void identify(const std::vector<NvmlGpu::Process>& listed);

  std::optional<NvmlGpu> gpu_;
  std::vector<NvmlGpu::Process> earlier_;
  std::optional<std::uint64_t> earlier_free_bytes_;
  std::vector<unsigned> own_pids_;  // several, if NVML's PIDs are the host's and others started at the same time
  std::optional<std::uint64_t> first_context_bytes_;
};

}  // namespace gpuinfo::job::inject
