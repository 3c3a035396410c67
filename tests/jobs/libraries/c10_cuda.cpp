// A small caching allocator with the names, and the order of calls, of PyTorch's. Each block has a segment of its own.
// With NO_TRACKERS it is like 2.1's. The variable TORCH_MODE chooses "async", "expandable" or "odd_entries".

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <string>

#include "c10.hpp"
#include "use_gpu.hpp"

// NOLINTBEGIN(readability-identifier-naming, performance-no-int-to-ptr, misc-use-internal-linkage): as in PyTorch
namespace c10::cuda::CUDACachingAllocator {

struct TraceEntry {
  int action;
  std::int8_t device;
  std::size_t address;
  std::shared_ptr<void> context;
  void* stream;
  std::size_t bytes;
};

void release_to_pool(void* address);

struct DataPtr {
  void* address;
  void (*deleter)(void*) = release_to_pool;
  void* context = address;
  Device device{1, 0};
};

bool has_mode(const std::string& mode) {
  const char* value = std::getenv("TORCH_MODE");
  return value != nullptr && value == mode;
}

struct CUDAAllocator {
  virtual ~CUDAAllocator() = default;
  virtual DataPtr allocate(std::size_t bytes) = 0;
  virtual void release(void* address) = 0;
  virtual void empty_cache() {}
  virtual decltype(DataPtr::deleter) raw_deleter() { return nullptr; }
  virtual void raw_delete(void* /*address*/) {}
  virtual int memcpyAsync(void*, int, const void*, int, std::size_t, CUstream, bool) { return -1; }
  virtual void beginAllocateToPool(void* /*stream*/) {}
  virtual void endAllocateToPool() {}

  std::size_t limit = SIZE_MAX;
};

namespace Native {
struct NativeCachingAllocator : CUDAAllocator {
  DataPtr allocate(std::size_t bytes) override {
    if (bytes == 0) return {nullptr};
    std::unique_lock guard{lock};
    const auto rounded = (bytes + 511) / 512 * 512;
    const auto cached = idle.extract(rounded);
    auto address = cached ? cached.mapped() : new_segment(rounded);
    if (address == 0 && allocated + rounded <= limit) {
      empty_cache();
      address = new_segment(rounded);
    }
    if (address == 0) {
      trace(8, 1 << 20, rounded);
      reportOutOfMemoryToProfiler(static_cast<std::int64_t>(rounded), allocated, 0, {1, 0});
      guard.unlock();
      for (const auto& observer : observers) observer(0, rounded, limit, 1 << 20);
      throw std::runtime_error{"out of memory"};
    }
    live[address] = rounded;
    if (captured_stream != nullptr) trace(3, address, rounded);
    trace(0, has_mode("odd_entries") ? bytes : address, bytes);
    reportMemoryUsageToProfiler(reinterpret_cast<void*>(address), static_cast<std::int64_t>(rounded),
                                allocated += rounded, 0, {1, 0});
    return {reinterpret_cast<void*>(address)};
  }

  void release(void* pointer) override {
    const std::scoped_lock guard{lock};
    const auto address = reinterpret_cast<CUdeviceptr>(pointer);
    const auto rounded = live.extract(address).mapped();
    idle.emplace(rounded, address);
    trace(1, address, rounded);
    trace(2, address, rounded);
    reportMemoryUsageToProfiler(pointer, -static_cast<std::int64_t>(rounded), allocated -= rounded, 0, {1, 0});
  }

  void empty_cache() override {
    const std::scoped_lock guard{lock};
    for (const auto& [bytes, address] : idle) cuMemFree(address);
    idle.clear();
  }

  decltype(DataPtr::deleter) raw_deleter() override { return release_to_pool; }
  void raw_delete(void* address) override { release(address); }
  int memcpyAsync(void*, int, const void*, int, std::size_t, CUstream, bool) override { return 1; }
  void beginAllocateToPool(void* stream) override { captured_stream = stream; }
  void endAllocateToPool() override { captured_stream = nullptr; }

  using Observer = std::function<void(std::int64_t, std::size_t, std::size_t, std::size_t)>;
  virtual void attachOutOfMemoryObserver(Observer observer) { observers.push_back(std::move(observer)); }

#ifndef NO_TRACKERS
  virtual void attachAllocatorTraceTracker(std::function<void(const TraceEntry&)> tracker) {
    trackers.push_back(std::move(tracker));
  }
#endif

  [[nodiscard]] CUdeviceptr new_segment(std::size_t bytes) const {
    CUdeviceptr address = 0;
    if (allocated + bytes > limit) return 0;
    if (!has_mode("expandable")) return cuMemAlloc(&address, bytes) == CUDA_SUCCESS ? address : 0;
    CUmemAllocationProp properties{};
    properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
    CUmemGenericAllocationHandle handle = 0;
    constexpr std::size_t page = 2 << 20;
    bytes = (bytes + page - 1) / page * page;
    if (cuMemCreate(&handle, bytes, &properties, 0) != CUDA_SUCCESS) return 0;
    cuMemAddressReserve(&address, bytes, 0, 0, 0);
    cuMemMap(address, bytes, 0, handle, 0);
    return address;
  }

  void trace(int action, std::size_t address, std::size_t bytes) const {
    for (const auto& tracker : trackers) tracker({action, 0, address, nullptr, captured_stream, bytes});
  }

  std::recursive_mutex lock;
  std::multimap<std::size_t, CUdeviceptr> idle;
  std::map<CUdeviceptr, std::size_t> live;
  std::size_t allocated = 0;
  void* captured_stream = nullptr;
  std::vector<std::function<void(const TraceEntry&)>> trackers;
  std::vector<Observer> observers;
};
}  // namespace Native

namespace CudaMallocAsync {
struct CudaMallocAsyncAllocator : CUDAAllocator {
  DataPtr allocate(std::size_t bytes) override {
    if (CUdeviceptr address = 0; bytes <= limit && cuMemAllocAsync(&address, bytes, nullptr) == CUDA_SUCCESS)
      return {reinterpret_cast<void*>(address)};
    std::size_t free = 0;
    std::size_t total = 0;
    cuMemGetInfo(&free, &total);
    throw std::runtime_error{"out of memory"};
  }
  void release(void* address) override { cuMemFreeAsync(reinterpret_cast<CUdeviceptr>(address), nullptr); }
};
}  // namespace CudaMallocAsync

std::atomic<CUDAAllocator*> allocator{has_mode("async")
                                          ? static_cast<CUDAAllocator*>(new CudaMallocAsync::CudaMallocAsyncAllocator)
                                          : new Native::NativeCachingAllocator};

void release_to_pool(void* address) {
  allocator.load()->release(address);
}

std::mutex deleters_lock;
std::map<void*, void (*)(void*)> deleters;

extern "C" {

void* torch_allocate(std::size_t bytes) try {
  use_first_gpu();
  const auto made = allocator.load()->allocate(bytes);
  const std::scoped_lock guard{deleters_lock};
  deleters[made.address] = made.deleter;
  return made.address;
} catch (const std::runtime_error&) {
  return nullptr;
}

void torch_release(void* address) {
  use_first_gpu();
  std::unique_lock guard{deleters_lock};
  auto* deleter = deleters.extract(address).mapped();
  guard.unlock();
  deleter(address);
}

void torch_use_raw_memory() {
  allocator.load()->raw_deleter()(allocator.load()->allocate(100).address);
  allocator.load()->raw_delete(allocator.load()->allocate(100).address);
}

// Each of the two ways to copy returns its own number.
int torch_copy(int to_device, bool has_peer_access) {
  return allocator.load()->memcpyAsync(nullptr, to_device, nullptr, 0, 0, nullptr, has_peer_access);
}

int cudaMemcpyPeerAsync() {
  return 2;
}

void torch_begin_pool(void* stream) {
  allocator.load()->beginAllocateToPool(stream);
}

void torch_end_pool() {
  allocator.load()->endAllocateToPool();
}

void* torch_backward(std::size_t bytes) {
  return torch::autograd::Engine{}
      .execute({{[bytes] { return torch_allocate(bytes); }}}, {}, false, false, true, {})
      .at(0)
      .address;
}

void torch_churn(std::size_t times) {
  for (std::size_t i = 0; i < times; ++i) torch_release(torch_allocate(1 + (i % 2000)));
}

void torch_empty_cache() {
  allocator.load()->empty_cache();
}

void torch_set_limit(std::size_t bytes) {
  allocator.load()->limit = bytes;
}
}

}  // namespace c10::cuda::CUDACachingAllocator
// NOLINTEND(readability-identifier-naming, performance-no-int-to-ptr, misc-use-internal-linkage)
