#include "gpuinfo/context.hpp"

#include "gpu/device_state.hpp"
#include "gpu/native.hpp"
#include "gpuinfo/device.hpp"

namespace gpuinfo {

ContextView ContextView::current() {
  CUcontext context = nullptr;
  cuda().current_context(&context);
  return ContextView{context};
}

ContextView ContextView::primary(CudaOrdinal ordinal) {
  return DeviceState::of(ordinal).context();
}

void ContextView::make_current() const {
  cuda().set_current_context(native(*this));
}

Context::Context(CudaOrdinal ordinal) : device_{ordinal} {
  CUcontext context = nullptr;
  cuda().create_context(&context, 0, native(ordinal));
  native_.reset(context);
  cuda().pop_context(&context);
}

void Context::Destroy::operator()(void* native) const noexcept {
  cuda().destroy_context.attempt(static_cast<CUcontext>(native));
}

ScopedContext::ScopedContext(ContextView context) noexcept {
  try {
    CUcontext current = nullptr;
    cuda().current_context.attempt(&current);
    previous_ = ContextView{current};
    switched_ = previous_ != context && cuda().set_current_context.attempt(native(context)) == CUDA_SUCCESS;
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): without a driver there is no context to switch
  }
}

ScopedContext::~ScopedContext() {
  if (switched_) cuda().set_current_context.attempt(native(previous_));
}

ContextView context_in_use() {
  if (const auto context = ContextView::current()) return context;
  set_device(Rank{0});
  return ContextView::current();
}

void set_device(CudaOrdinal ordinal) {
  ContextView::primary(ordinal).make_current();
}

void set_device(Rank rank) {
  set_device(device_map().ordinal_of(rank));
}

CudaOrdinal current_device() {
  context_in_use();
  CUdevice device = 0;
  cuda().context_device(&device);
  return CudaOrdinal{device};
}

MemoryInfo memory_info() {
  context_in_use();
  std::size_t free_bytes = 0;
  std::size_t total_bytes = 0;
  cuda().memory_info(&free_bytes, &total_bytes);
  return {free_bytes, total_bytes};
}

}  // namespace gpuinfo
