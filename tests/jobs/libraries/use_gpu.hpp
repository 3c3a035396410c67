#pragma once

#include <cuda.h>

// Starts CUDA on the calling thread, and looks a function up as the CUDA runtime does.
inline void use_first_gpu() {
  thread_local CUcontext context = nullptr;
  if (context != nullptr) return;
  void* function = nullptr;
  cuInit(0);
  cuGetProcAddress("cuMemAlloc", &function, 12000, 0, nullptr);
  cuDevicePrimaryCtxRetain(&context, 0);
  cuCtxSetCurrent(context);
}
