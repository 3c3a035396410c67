#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "load/memory_budget.hpp"
#include "node/nvml/device.hpp"

namespace gpuinfo::load {

// What a load is given in its worker: a GPU with a context. Only the harness makes one.
class TargetGpu {
 public:
  TargetGpu(const TargetGpu&) = delete;
  TargetGpu& operator=(const TargetGpu&) = delete;
  // Releases the context, so that the memory is back when the command returns.
  ~TargetGpu();

  // How much memory a load may take now. Each stage asks again, since a job may have arrived. The GPU has to be the
  // current device, and the stage before must have freed its memory.
  [[nodiscard]] MemoryBudget memory_budget() const;

  // Whether a compute process other than this worker has appeared since the survey.
  [[nodiscard]] Reading<bool> job_arrived() const;

  // For a reading that has to be taken at a certain moment of the load. The sampler takes all the others.
  [[nodiscard]] const Reading<node::NvmlDevice>& nvml() const;

  const node::Gpu& gpu;  // as it was before this run began
  const node::Host& host;
  const CudaOrdinal ordinal;
  const DeviceProperties properties;

 private:
  friend class LoadWorker;
  TargetGpu(const node::Gpu& surveyed, const node::Host& machine, CudaOrdinal device, bool has_nvml,
            std::function<void()> on_job_seen);

  [[nodiscard]] Reading<node::Gpu> read_use() const;
  [[nodiscard]] Reading<bool> has_newcomer(const Reading<node::Gpu>& now) const;

  bool has_nvml_;
  std::function<void()> on_job_seen_;
  mutable std::unique_ptr<driver::Nvml> library_;
  mutable std::optional<Reading<node::NvmlDevice>> device_;
  mutable std::optional<MemoryView> first_view_;
};

}  // namespace gpuinfo::load
