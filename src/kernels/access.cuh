#pragma once

#include "kernels/pattern.hpp"

// The loads and stores are volatile assembly, because the compiler would drop a load that follows a store to the same
// address.
//
// They bypass L1 (.cg), and their lines have the normal eviction priority in L2, on which CacheEvictor relies. Lines of
// streaming accesses (.cs) replace only each other, so stale lines would keep most of L2. That also slows the memory
// test's `coupling` by 5% on an H200.
namespace gpuinfo::kernels {

__device__ __forceinline__ WordPair load_pair(const void* address) {
  WordPair pair;
  asm volatile("ld.global.cg.v2.u64 {%0, %1}, [%2];" : "=l"(pair.first), "=l"(pair.second) : "l"(address) : "memory");
  return pair;
}

__device__ __forceinline__ void store_pair(void* address, WordPair pair) {
  asm volatile("st.global.cg.v2.u64 [%0], {%1, %2};" ::"l"(address), "l"(pair.first), "l"(pair.second) : "memory");
}

__device__ __forceinline__ std::uint32_t current_sm() {
  std::uint32_t sm = 0;
  asm volatile("mov.u32 %0, %%smid;" : "=r"(sm));
  return sm;
}

__device__ __forceinline__ std::uint64_t add_to(std::uint64_t* counter, std::uint64_t amount) {
  return atomicAdd(reinterpret_cast<unsigned long long*>(counter), amount);
}

}  // namespace gpuinfo::kernels
