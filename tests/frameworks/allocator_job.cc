// Uses the allocator of whichever PyTorch it is built against, and prints that allocator's own counters as JSON.

#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAFunctions.h>

#include <cstdio>

// libtorch_cuda would call this.
namespace c10::cuda::_internal {
void setHasPrimaryContext(bool (*has_context)(DeviceIndex));
}

int main() {
  c10::cuda::_internal::setHasPrimaryContext([](c10::DeviceIndex) { return true; });
  namespace caching = c10::cuda::CUDACachingAllocator;
  caching::init(c10::cuda::device_count());
  const auto first = caching::get()->allocate(1003);
  void* raw = caching::raw_alloc(777);
  for (std::size_t bytes = 1; bytes < 300'000'000; bytes = (3 * bytes) + 1) caching::get()->allocate(bytes);
  caching::raw_delete(raw);
  try {
    caching::get()->allocate((std::size_t{1} << 42U) + 512);
  } catch (const c10::OutOfMemoryError&) {
    const auto counters = caching::getDeviceStats(0);
    std::printf(R"({"peak_requested_bytes": %ld, "peak_allocated_bytes": %ld, "peak_reserved_bytes": %ld})",
                counters.requested_bytes[0].peak, counters.allocated_bytes[0].peak, counters.reserved_bytes[0].peak);
  }
}
