#include "job/inject/policies/spill.hpp"

#include <algorithm>
#include <utility>

#include "job/inject/captures.hpp"
#include "job/inject/driver.hpp"
#include "job/inject/policies/ledger.hpp"
#include "job/inject/writer.hpp"

namespace gpuinfo::job::inject {
namespace {

// These came with CUDA 12.2, and gpuinfo builds with 12.0.
constexpr int location_host_numa = 3;
constexpr int attribute_host_numa_id = 134;

enum class Retry : std::uint8_t { none, to_come, under_way };
constinit thread_local Retry retry = Retry::none;

std::uint64_t in_whole_pages(std::uint64_t bytes) {
  constexpr std::uint64_t page_bytes = 2 * MiB;
  return std::max(bytes, (bytes + page_bytes - 1) / page_bytes * page_bytes);  // the sum may wrap
}

}  // namespace

void begin_request_with_retry() {
  if (retry == Retry::none) retry = Retry::to_come;
}

void end_request_with_retry() {
  retry = Retry::none;
}

bool may_spill(Request& request) {
  auto* account = GpuAccount::of(request.device);
  if (account == nullptr || !ring()->policy.spills) return false;
  // While a CUDA graph is captured, PyTorch neither empties its cache nor asks again.
  if (retry == Retry::to_come && !is_any_capture_under_way()) {
    retry = Retry::under_way;
    return false;
  }
  request.shortage = Shortage::host;
  request.booking = account->book(in_whole_pages(request.bytes), Place::host, ring()->policy.spill_limit_bytes);
  request.is_spilled = request.booking != nullptr;
  return request.is_spilled;
}

CUresult create_on_host(CUmemGenericAllocationHandle* handle, const Request& request) {
  int nearest_node = 0;
  query::attribute(&nearest_node, static_cast<CUdevice_attribute>(attribute_host_numa_id), request.device);
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = static_cast<CUmemLocationType>(location_host_numa);
  properties.location.id = std::max(nearest_node, 0);
  return query::create_pages(handle, in_whole_pages(request.bytes), &properties, 0) ? CUDA_SUCCESS
                                                                                    : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult allocate_on_host(CUdeviceptr* address, const Request& request) {
  const auto bytes = in_whole_pages(request.bytes);
  CUmemGenericAllocationHandle handle = 0;
  if (create_on_host(&handle, request) != CUDA_SUCCESS) return CUDA_ERROR_OUT_OF_MEMORY;
  CUmemAccessDesc access{.location = {}, .flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  access.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  access.location.id = request.device;
  CUdeviceptr start = 0;
  const bool is_mapped = query::reserve_addresses(&start, bytes, 0, 0, 0) && query::map(start, bytes, 0, handle, 0);
  query::release_pages(handle);  // the mapping keeps the memory
  if (is_mapped && query::set_access(start, bytes, &access, 1)) {
    *address = start;
    return CUDA_SUCCESS;
  }
  if (is_mapped) query::unmap(start, bytes);
  if (start != 0) query::free_addresses(start, bytes);
  return CUDA_ERROR_OUT_OF_MEMORY;
}

// Unlike cuMemFree, unmapping does not wait for the kernels that use the memory.
CUresult free_on_host(CUdeviceptr address, std::uint64_t bytes) {
  query::synchronize();
  query::unmap(address, in_whole_pages(bytes));
  query::free_addresses(address, in_whole_pages(bytes));
  return CUDA_SUCCESS;
}

}  // namespace gpuinfo::job::inject
