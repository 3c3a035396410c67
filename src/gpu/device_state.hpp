#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "gpuinfo/context.hpp"
#include "gpuinfo/pool.hpp"
#include "gpuinfo/stream.hpp"

namespace gpuinfo {

// What the library holds on one device, from its first use until release_device.
class DeviceState {
 public:
  static DeviceState& of(CudaOrdinal ordinal);

  explicit DeviceState(CudaOrdinal ordinal);
  DeviceState(const DeviceState&) = delete;
  DeviceState& operator=(const DeviceState&) = delete;
  ~DeviceState();

  [[nodiscard]] ContextView context() const { return context_; }
  const Stream& default_stream();
  Pool& device_pool();
  Pool& pinned_pool();

  // Every new stream is tracked. live_streams gives those of this device's primary context.
  static void track(const std::shared_ptr<StreamState>& stream);
  [[nodiscard]] std::vector<std::shared_ptr<StreamState>> live_streams() const;

 private:
  CudaOrdinal ordinal_;
  int native_device_;
  ContextView context_;
  std::recursive_mutex mutex_;  // making a pool also makes the default stream
  std::optional<Stream> default_stream_;
  std::optional<Pool> device_pool_;
  std::optional<Pool> pinned_pool_;
};

}  // namespace gpuinfo
