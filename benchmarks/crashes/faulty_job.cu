// The C++ half of faulty_jobs.py, with the same marks: faulty_job NAME.

#include <map>
#include <string>

__global__ void scale(const float* x, float* y, int count) {
  const int i = static_cast<int>((blockIdx.x * blockDim.x) + threadIdx.x);
  if (i <= count) y[i] = 2 * x[i];
}

__global__ void load_wide(const double* x, double* y) {
  *y = *x;
}

namespace {

void one_past_the_end() {
  float* x = nullptr;
  float* y = nullptr;
  cudaMalloc(&x, 2000 * sizeof(float));
  cudaMalloc(&y, 1000 * sizeof(float));  // buffer
  scale<<<4, 256>>>(x, y, 1000);         // guilty
}

void after_free() {
  float* x = nullptr;
  float* y = nullptr;
  cudaMalloc(&x, 64 << 20);  // buffer
  cudaMalloc(&y, 4096);
  scale<<<1, 256>>>(x, y, 255);
  cudaFree(x);
  scale<<<1, 256>>>(x, y, 255);  // guilty
}

void misaligned() {
  char* bytes = nullptr;
  cudaMalloc(&bytes, 4096);
  load_wide<<<1, 1>>>(reinterpret_cast<double*>(bytes + 4), reinterpret_cast<double*>(bytes));  // guilty
}

}  // namespace

int main(int, char** arguments) {
  const std::map<std::string, void (*)()> jobs{
      {"one_past_the_end", one_past_the_end}, {"after_free", after_free}, {"misaligned", misaligned}};
  jobs.at(arguments[1])();
  return cudaDeviceSynchronize() == cudaSuccess ? 0 : 1;
}
