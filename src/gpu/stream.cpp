#include "gpuinfo/stream.hpp"

#include <algorithm>
#include <map>

#include "gpu/device_state.hpp"
#include "gpu/native.hpp"
#include "gpu/polling.hpp"
#include "gpu/stream_state.hpp"
#include "gpuinfo/device.hpp"

namespace gpuinfo {
namespace {

int native_priority(StreamPriority priority) {
  if (priority == StreamPriority::normal) return 0;
  int least = 0;
  int greatest = 0;
  cuda().stream_priority_range(&least, &greatest);
  return greatest;
}

void run_and_delete(void* function) noexcept {
  const std::unique_ptr<std::function<void()>> owned{static_cast<std::function<void()>*>(function)};
  (*owned)();
}

}  // namespace

Stream::Stream(const StreamOptions& options) {
  const auto context = context_in_use();
  const auto device = current_device();
  CUstream handle = nullptr;
  cuda().create_stream(&handle, options.follows_legacy_stream ? CU_STREAM_DEFAULT : CU_STREAM_NON_BLOCKING,
                       native_priority(options.priority));
  state_ = std::make_shared<StreamState>(handle, StreamState::Ownership::owned, context, device);
  DeviceState::track(state_);
}

Stream Stream::borrow(void* native) {
  auto state = std::make_shared<StreamState>(static_cast<CUstream>(native), StreamState::Ownership::borrowed,
                                             context_in_use(), current_device());
  DeviceState::track(state);
  return Stream{std::move(state)};
}

Stream Stream::legacy() {
  return borrow(nullptr);
}

Stream& Stream::operator=(Stream&& other) noexcept {
  const Stream replaced{std::exchange(state_, std::move(other.state_))};
  return *this;
}

Stream::~Stream() {
  if (state_) state_->retire();
}

void Stream::copy(void* to, const void* from, std::size_t bytes) const {
  if (bytes == 0) return;
  const ScopedContext scope{context()};
  cuda().copy_async(address_of(to), address_of(from), bytes, native(*this));
}

void Stream::fill(void* device_memory, std::uint8_t value, std::size_t bytes) const {
  if (bytes == 0) return;
  const ScopedContext scope{context()};
  cuda().fill_async(address_of(device_memory), value, bytes, native(*this));
}

void Stream::call_on_host(std::function<void()> function) const {
  const ScopedContext scope{context()};
  auto owned = std::make_unique<std::function<void()>>(std::move(function));
  cuda().launch_on_host(native(*this), run_and_delete, owned.get());
  std::ignore = owned.release();
}

void Stream::wait_for(const Event& event) const {
  const ScopedContext scope{context()};
  cuda().stream_wait(native(*this), native(event), 0);
}

void Stream::wait_for(const Stream& other) const {
  const ScopedContext scope{other.context()};
  const Event reached;
  reached.record(other);
  wait_for(reached);
}

bool Stream::idle() const {
  return state_->idle();
}

void Stream::synchronize() const {
  const ScopedContext scope{context()};
  cuda().synchronize_stream(native(*this));
}

bool Stream::synchronize_for(Seconds limit) const {
  return poll_until([&] { return idle(); }, limit);
}

CudaOrdinal Stream::device() const {
  return state_->device();
}

ContextView Stream::context() const {
  return state_->context();
}

void* Stream::native_handle() const {
  return state_->handle();
}

const Stream& default_stream() {
  return default_stream(current_device());
}

const Stream& default_stream(CudaOrdinal ordinal) {
  return DeviceState::of(ordinal).default_stream();
}

const Stream& thread_stream() {
  return thread_stream(current_device());
}

const Stream& thread_stream(CudaOrdinal ordinal) {
  thread_local std::map<CudaOrdinal, Stream> streams;
  const auto known = streams.find(ordinal);
  if (known != streams.end() && !known->second.state()->retired()) return known->second;
  const ScopedContext scope{ordinal};
  return streams.insert_or_assign(ordinal, Stream{}).first->second;
}

void synchronize() {
  context_in_use();
  cuda().synchronize_context();
}

void synchronize(CudaOrdinal ordinal) {
  const ScopedContext scope{ordinal};
  synchronize();
}

bool synchronize_for(Seconds limit) {
  return synchronize_for(current_device(), limit);
}

bool synchronize_for(CudaOrdinal ordinal, Seconds limit) {
  auto& device = DeviceState::of(ordinal);
  auto streams = device.live_streams();
  streams.push_back(
      std::make_shared<StreamState>(nullptr, StreamState::Ownership::borrowed, device.context(), ordinal));
  return poll_until([&] { return std::ranges::all_of(streams, &StreamState::idle); }, limit);
}

}  // namespace gpuinfo
