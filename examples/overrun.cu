// Has a planted bug, which the guard bands catch.
// gpuinfo kernel overrun.cu --name overrun --signature "float* y, int n" --arg y=1000 --arg n=1000 --grid 4 --block 256
extern "C" __global__ void overrun(float* y, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i <= n) y[i] = 7;  // the bug: <= in place of <
}
