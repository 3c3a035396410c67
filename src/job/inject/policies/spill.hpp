#pragma once

#include <cuda.h>

#include "job/inject/blocks.hpp"

// --spill: a request that the card cannot hold gets pinned host memory, mapped where the GPU's own would be.
namespace gpuinfo::job::inject {

// Books host memory for a request that the card has refused. False if the job is to hear the refusal: without --spill,
// when the host is short too, or so that a pool first gives back its cache.
bool may_spill(Request& request);

// In place of cuMemCreate, and of cuMemAlloc and its kin.
CUresult create_on_host(CUmemGenericAllocationHandle* handle, const Request& request);
CUresult allocate_on_host(CUdeviceptr* address, const Request& request);
CUresult free_on_host(CUdeviceptr address, std::uint64_t bytes);

// A pool's adapter brackets each request of its library with these, if the library answers a refusal by emptying its
// cache and asking again.
void begin_request_with_retry();
void end_request_with_retry();

}  // namespace gpuinfo::job::inject
