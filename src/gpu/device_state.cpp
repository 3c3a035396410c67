#include "gpu/device_state.hpp"

#include <map>

#include "gpu/native.hpp"
#include "gpu/stream_state.hpp"
#include "gpuinfo/device.hpp"

namespace gpuinfo {
namespace {

struct Registry {
  std::mutex mutex;
  std::map<CudaOrdinal, std::unique_ptr<DeviceState>> devices;
  std::map<CudaOrdinal, std::mutex> creations;
  // Not part of DeviceState, because a stream can be made first, in a context that another library made current.
  std::map<CudaOrdinal, std::vector<std::weak_ptr<StreamState>>> streams;
};

// Never destroyed: at exit the driver may be gone before our destructors run.
Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

DeviceState* state_if_any(CudaOrdinal ordinal) {
  const std::scoped_lock lock{registry().mutex};
  const auto found = registry().devices.find(ordinal);
  return found == registry().devices.end() ? nullptr : found->second.get();
}

}  // namespace

DeviceState& DeviceState::of(CudaOrdinal ordinal) {
  if (auto* state = state_if_any(ordinal)) return *state;
  // A context takes a good part of a second to make, so only other users of the same device wait for that.
  auto& creation = [&]() -> std::mutex& {
    const std::scoped_lock lock{registry().mutex};
    return registry().creations[ordinal];
  }();
  const std::scoped_lock creating{creation};
  if (auto* state = state_if_any(ordinal)) return *state;
  auto state = std::make_unique<DeviceState>(ordinal);
  const std::scoped_lock lock{registry().mutex};
  return *(registry().devices[ordinal] = std::move(state));
}

DeviceState::DeviceState(CudaOrdinal ordinal) : ordinal_{ordinal}, native_device_{native(ordinal)} {
  CUcontext context = nullptr;
  cuda().retain_primary_context(&context, native_device_);
  context_ = ContextView{context};
}

DeviceState::~DeviceState() {
  for (const auto& stream : live_streams()) stream->retire();
  device_pool_.reset();
  pinned_pool_.reset();
  CUcontext current = nullptr;
  cuda().current_context.attempt(&current);
  if (ContextView{current} == context_) cuda().set_current_context.attempt(nullptr);
  cuda().release_primary_context.attempt(native_device_);
}

const Stream& DeviceState::default_stream() {
  const std::scoped_lock lock{mutex_};
  if (!default_stream_) {
    const ScopedContext scope{context_};
    default_stream_.emplace();
  }
  return *default_stream_;
}

Pool& DeviceState::device_pool() {
  const std::scoped_lock lock{mutex_};
  if (!device_pool_) {
    const ScopedContext scope{context_};
    device_pool_.emplace(device_memory_source(), &default_stream());
  }
  return *device_pool_;
}

Pool& DeviceState::pinned_pool() {
  const std::scoped_lock lock{mutex_};
  if (!pinned_pool_) {
    const ScopedContext scope{context_};
    pinned_pool_.emplace(pinned_memory_source(), &default_stream());
  }
  return *pinned_pool_;
}

void DeviceState::track(const std::shared_ptr<StreamState>& stream) {
  const std::scoped_lock lock{registry().mutex};
  auto& streams = registry().streams[stream->device()];
  if (streams.size() == streams.capacity()) std::erase_if(streams, [](const auto& known) { return known.expired(); });
  streams.push_back(stream);
}

std::vector<std::shared_ptr<StreamState>> DeviceState::live_streams() const {
  const std::scoped_lock lock{registry().mutex};
  std::vector<std::shared_ptr<StreamState>> live;
  for (const auto& known : registry().streams[ordinal_]) {
    if (auto stream = known.lock(); stream && stream->context() == context_) live.push_back(std::move(stream));
  }
  return live;
}

Pool& device_pool() {
  return device_pool(current_device());
}

Pool& device_pool(CudaOrdinal ordinal) {
  return DeviceState::of(ordinal).device_pool();
}

Pool& pinned_pool() {
  return pinned_pool(current_device());
}

Pool& pinned_pool(CudaOrdinal ordinal) {
  return DeviceState::of(ordinal).pinned_pool();
}

void release_device(CudaOrdinal ordinal) noexcept {
  std::unique_lock lock{registry().mutex};
  const auto released = registry().devices.extract(ordinal);
  lock.unlock();
}

}  // namespace gpuinfo
