// gpuinfo kernel saxpy.cu --name saxpy --signature "const float* x, float* y, float a, int n"
//     --arg x=1000000:random --arg y=1000000:zeros --arg a=2 --arg n=1000000 --grid 3907 --block 256
extern "C" __global__ void saxpy(const float* x, float* y, float a, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = a * x[i] + y[i];
}
