#pragma once

#include <sys/mman.h>

#include <new>
#include <vector>

#include "core/units.hpp"

namespace gpuinfo::pool {

// A pool's block metadata is read at random, so with many buffers and small pages much time would go to TLB misses.
template <class T>
struct HugePageAllocator {
  using value_type = T;  // NOLINT(readability-identifier-naming)

  T* allocate(std::size_t count) {
    const auto alignment = alignment_for(count);
    const auto bytes = round_up(count * sizeof(T), alignment);
    void* memory = operator new(bytes, std::align_val_t{alignment});
    if (alignment == huge_page_bytes) madvise(memory, bytes, MADV_HUGEPAGE);
    return static_cast<T*>(memory);
  }
  void deallocate(T* memory, std::size_t count) { operator delete(memory, std::align_val_t{alignment_for(count)}); }
  bool operator==(const HugePageAllocator&) const = default;

 private:
  static constexpr std::size_t huge_page_bytes = 2 * MiB;
  static std::size_t alignment_for(std::size_t count) {
    return count * sizeof(T) >= huge_page_bytes / 2 ? huge_page_bytes : 64;
  }
};

template <class T>
using HugePageVector = std::vector<T, HugePageAllocator<T>>;

}  // namespace gpuinfo::pool
