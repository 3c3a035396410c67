#pragma once

// Marks code that the GPU and the host both run, so that tests on the host exercise what the GPU does.
#ifdef __CUDACC__
#define GPUINFO_SHARED __host__ __device__ __forceinline__
#else
#define GPUINFO_SHARED inline
#endif
