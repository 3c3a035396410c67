// Kernels for the tests of crashes. The stand-in has a twin of each, and takes their lines and instructions from here.

#include <cassert>

// As large as those of PyTorch's reductions.
struct Operands {
  long long strides[123];  // NOLINT(modernize-avoid-c-arrays)
  int* cells;
  long long rest[7];  // NOLINT(modernize-avoid-c-arrays)
};

namespace at::native {
__global__ void ignore(Operands /*unused*/) {}
}  // namespace at::native

extern "C" {

__global__ void poke_through(int* const* table, long long index) {
  (*table)[index] = 0;
}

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

// These count as a library's, by their names.
__global__ void triton_invert(int* cells) {
  *cells = ~*cells;
}

__global__ void triton_reduce(Operands operands) {
  *operands.cells = 1;
}

__global__ void triton_index_select(const int* cells, long long index, long long count) {
  assert(index < count && cells != nullptr);
}
}
