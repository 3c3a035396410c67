// Kernels for the tests of crashes. The stand-in has a twin of each, and takes their lines and instructions from here.

#include <cassert>

extern "C" {

__global__ void poke(int* cells, long long index) {
  cells[index] = 0;  // stores
}

__global__ void fetch(int* result, const int* cells, long long index) {
  *result = cells[index];  // loads
}

__global__ void ignore_second(int* cells, const int* /*unused*/) {
  *cells = 1;
}

__global__ void await_flag(const volatile int* flag) {
  for (int tries = 0; *flag == 0 && tries < 1'000'000; ++tries) __nanosleep(10'000);
}

__global__ void set_flag(int* flag) {
  *flag = 1;
}

// These two count as a library's, by their names.
__global__ void triton_invert(int* cells) {
  *cells = ~*cells;
}

__global__ void triton_index_select(const int* cells, long long index, long long count) {
  assert(index < count && cells != nullptr);
}
}
