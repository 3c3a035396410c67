// The sources whose extents are separate allocations.

#include <sys/mman.h>

#include "gpu/native.hpp"
#include "gpu/virtual_memory.hpp"
#include "gpuinfo/memory_source.hpp"

namespace gpuinfo {
namespace {

class DeviceChunks final : public MemorySource {
 public:
  [[nodiscard]] Traits traits() const override { return {.granularity = usual_page_bytes}; }

  std::vector<Extent> acquire(std::size_t bytes) override {
    const ScopedContext scope{context_};
    CUdeviceptr address = 0;
    if (!cuda().allocate.succeeds_unless(CUDA_ERROR_OUT_OF_MEMORY, &address, bytes)) return {};
    return {{address, bytes}};
  }

  void release(Extent extent) noexcept override {
    const ScopedContext scope{context_};
    cuda().free.attempt(extent.address);
  }

 private:
  ContextView context_ = context_in_use();
};

class PinnedChunks final : public MemorySource {
 public:
  [[nodiscard]] Traits traits() const override { return {.granularity = usual_page_bytes, .host_writable = true}; }

  std::vector<Extent> acquire(std::size_t bytes) override {
    const ScopedContext scope{context_};
    void* pointer = nullptr;
    if (!cuda().allocate_pinned.succeeds_unless(CUDA_ERROR_OUT_OF_MEMORY, &pointer, bytes, CU_MEMHOSTALLOC_PORTABLE)) {
      return {};
    }
    return {{address_of(pointer), bytes}};
  }

  void release(Extent extent) noexcept override {
    const ScopedContext scope{context_};
    cuda().free_pinned.attempt(pointer_to(extent.address));
  }

 private:
  ContextView context_ = context_in_use();
};

class HostChunks final : public MemorySource {
 public:
  [[nodiscard]] Traits traits() const override { return {.granularity = usual_page_bytes, .host_writable = true}; }

  std::vector<Extent> acquire(std::size_t bytes) override {
    const void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) return {};
    return {{address_of(pages), bytes}};
  }

  void release(Extent extent) noexcept override { munmap(pointer_to(extent.address), extent.bytes); }
};

}  // namespace

std::unique_ptr<MemorySource> chunked_device_memory_source() {
  return std::make_unique<DeviceChunks>();
}

std::unique_ptr<MemorySource> pinned_memory_source() {
  return std::make_unique<PinnedChunks>();
}

std::unique_ptr<MemorySource> host_memory_source() {
  return std::make_unique<HostChunks>();
}

}  // namespace gpuinfo
