#pragma once

#include "node/nvml/device.hpp"
#include "node/sampling/telemetry.hpp"

namespace gpuinfo::node {

// Collects the Xids that occur during its lifetime. NVML keeps no history of earlier Xids.
class XidListener {
 public:
  explicit XidListener(const NvmlDevice& device);
  XidListener(const XidListener&) = delete;
  XidListener& operator=(const XidListener&) = delete;
  ~XidListener();

  // The Xids since the last call.
  [[nodiscard]] HeardXids take() const;

 private:
  const driver::Nvml* nvml_;
  Reading<nvml::EventSet> events_;
  nvml::Result registration_{};
};

}  // namespace gpuinfo::node
