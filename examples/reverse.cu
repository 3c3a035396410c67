// A template, with more than 48 KiB of dynamic shared memory.
// gpuinfo kernel reverse.cu --name "reverse<int>" --signature "int* data, unsigned n"
//     --arg data=16000:iota --arg n=16000 --block 256 --shared 64000
template <class T>
__global__ void reverse(T* data, unsigned n) {
  extern __shared__ __align__(8) unsigned char storage[];
  T* staged = reinterpret_cast<T*>(storage);
  for (unsigned i = threadIdx.x; i < n; i += blockDim.x) staged[i] = data[i];
  __syncthreads();
  for (unsigned i = threadIdx.x; i < n; i += blockDim.x) data[i] = staged[n - 1 - i];
}
