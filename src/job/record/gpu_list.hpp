#pragma once

#include <algorithm>

#include "gpuinfo/ids.hpp"
#include "job/model/run_recording.hpp"

namespace gpuinfo::job::record {

// The GPUs of all views, matched by UUID, since each process has its own CUDA ordinals. A GPU's position in this
// list is its "place".
class GpuList {
 public:
  // Adds the GPU if it is not yet listed.
  int place_of(const Uuid& uuid) {
    const auto known = std::ranges::find(gpus_, uuid, [](const model::RunGpu& gpu) { return Uuid{gpu.uuid}; });
    const auto place = static_cast<int>(known - gpus_.begin());
    if (known == gpus_.end()) gpus_.push_back({.uuid = uuid.text});
    return place;
  }

  model::RunGpu& operator[](int place) { return gpus_.at(static_cast<std::size_t>(place)); }
  [[nodiscard]] const std::vector<model::RunGpu>& all() const { return gpus_; }

 private:
  std::vector<model::RunGpu> gpus_;
};

}  // namespace gpuinfo::job::record
