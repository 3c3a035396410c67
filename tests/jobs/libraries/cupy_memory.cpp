// Has the name of CuPy's module of pools, by which `run` knows its segments.

#include "use_gpu.hpp"

extern "C" CUdeviceptr cupy_new_segment(std::size_t bytes) {
  use_first_gpu();
  CUdeviceptr address = 0;
  return cuMemAlloc(&address, bytes) == CUDA_SUCCESS ? address : 0;
}
