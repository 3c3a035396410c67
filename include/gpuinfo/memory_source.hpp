#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

namespace gpuinfo {

// Every block that a pool hands out starts at a multiple of this, as with cuMemAlloc.
inline constexpr std::size_t pool_alignment = 256;

// A piece of memory that its source takes back only as a whole.
struct Extent {
  std::uintptr_t address = 0;
  std::size_t bytes = 0;

  [[nodiscard]] std::uintptr_t end() const { return address + bytes; }
};

// Where a pool gets its memory. The pool never touches that memory, and makes one call at a time.
class MemorySource {
 public:
  struct Traits {
    std::size_t granularity = pool_alignment;
    bool extents_join = false;   // a block may span neighbouring extents
    bool host_writable = false;  // so a block is not safe to reuse, even in its own stream, until that has caught up
  };

  MemorySource() = default;
  MemorySource(const MemorySource&) = delete;
  MemorySource& operator=(const MemorySource&) = delete;
  virtual ~MemorySource() = default;

  [[nodiscard]] virtual Traits traits() const = 0;

  // Where acquire(bytes) would put its memory, or 0 if that is not known.
  [[nodiscard]] virtual std::uintptr_t next_address(std::size_t /*bytes*/) const { return 0; }

  // Contiguous extents of that many bytes in all, a multiple of the granularity. None if it is out of memory.
  virtual std::vector<Extent> acquire(std::size_t bytes) = 0;
  virtual void release(Extent extent) noexcept = 0;
};

// These three work in this thread's current context, which has to outlive them.
// One growing address range, or chunks where the device lacks virtual memory management.
std::unique_ptr<MemorySource> device_memory_source();
std::unique_ptr<MemorySource> chunked_device_memory_source();
std::unique_ptr<MemorySource> pinned_memory_source();

std::unique_ptr<MemorySource> host_memory_source();

// Behaves as a device's growing range does, with no memory behind the addresses: for replaying allocations offline.
std::unique_ptr<MemorySource> imaginary_memory_source();

}  // namespace gpuinfo
