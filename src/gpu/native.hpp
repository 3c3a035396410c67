#pragma once

#include "driver/cuda.hpp"
#include "gpuinfo/context.hpp"
#include "gpuinfo/stream.hpp"

// Gives the public headers' opaque handles their CUDA types back.
namespace gpuinfo {

using driver::cuda;

// Throws UsageError for a device that does not exist.
CUdevice native(CudaOrdinal ordinal);

inline CUcontext native(ContextView context) {
  return static_cast<CUcontext>(context.native_handle());
}
inline CUstream native(const Stream& stream) {
  return static_cast<CUstream>(stream.native_handle());
}
inline CUevent native(const Event& event) {
  return static_cast<CUevent>(event.native_handle());
}
inline CUdeviceptr address_of(const void* pointer) {
  return reinterpret_cast<CUdeviceptr>(pointer);
}
inline std::byte* pointer_to(CUdeviceptr address) {
  return reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
}

// This thread's context; a thread that has none is given the fastest device's.
ContextView context_in_use();

}  // namespace gpuinfo
