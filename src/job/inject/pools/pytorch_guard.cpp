// PYTORCH_NO_CUDA_MEMORY_CACHING would break CUDA graphs and torch.compile's trees of them, which live in the
// allocator's private pools. So the allocator stays on, and is bypassed only while it serves no such pool.

#include "job/inject/pools/pytorch_guard.hpp"

#include "job/inject/captures.hpp"
#include "job/inject/policies/guard.hpp"

namespace gpuinfo::job::inject {
namespace {

// c10::DataPtr. A tensor frees its memory with the deleter, so the allocator never meets a guarded address.
struct DataPtr {
  void* data;
  void (*deleter)(void*);
  void* context;
  TorchDevice device;
};

constinit void* allocate_in_pool = nullptr;
constinit std::atomic<int> open_private_pools{0};

DataPtr allocate_tensor(void* self, std::size_t bytes) {
  auto* original = reinterpret_cast<decltype(&allocate_tensor)>(allocate_in_pool);
  if (bytes == 0) return original(self, 0);
  if (open_private_pools > 0 || is_any_capture_under_way()) {
    tell_of_unguarded("Tensors in the pools of CUDA graphs, or of a MemPool, are not guarded.");
    return original(self, bytes);
  }
  // An empty one shows the layout, and the device that PyTorch means.
  const auto empty = original(self, 0);
  if (empty.data != nullptr || empty.context != nullptr || empty.deleter == nullptr || !empty.device.is_cuda()) {
    tell_of_unguarded("This PyTorch's allocator is not as gpuinfo expects, so its tensors are not guarded.");
    return original(self, bytes);
  }
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  auto* data = reinterpret_cast<void*>(allocate_guarded_array(bytes, empty.device.index));
  return data != nullptr ? DataPtr{data, free_guarded_array, data, empty.device} : original(self, bytes);
}

// The parameters differ between releases, but all are passed in registers.
template <int change>
struct PrivatePoolCall {
  using Word = std::uintptr_t;

  static bool wrap(PytorchAllocator& allocator, std::string_view function) {
    if (original == nullptr) allocator.replace(function, reinterpret_cast<void*>(&call), original);
    return original != nullptr;
  }
  static void call(void* self, Word a, Word b, Word c, Word d, Word e) {
    reinterpret_cast<decltype(&call)>(original)(self, a, b, c, d, e);
    open_private_pools += change;
  }
  constinit static inline void* original = nullptr;
};

}  // namespace

void guard_tensors_of(PytorchAllocator& allocator) {
  if (allocator.backend != PytorchAllocator::Backend::native) return;  // each tensor is a call of the driver's
  using Begin = PrivatePoolCall<1>;
  using End = PrivatePoolCall<-1>;
  if ((Begin::wrap(allocator, "19beginAllocateToPoolE*") || Begin::wrap(allocator, "25beginAllocateStreamToPoolE*")) &&
      (End::wrap(allocator, "17endAllocateToPoolE*") || End::wrap(allocator, "23endAllocateStreamToPoolE*")))
    allocator.replace("Allocator8allocateEm", reinterpret_cast<void*>(&allocate_tensor), allocate_in_pool);
  if (allocate_in_pool == nullptr)
    tell_of_unguarded("This PyTorch's allocator is not as gpuinfo expects, so its tensors are not guarded.");
}

}  // namespace gpuinfo::job::inject
