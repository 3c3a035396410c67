#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "gpuinfo/error.hpp"
#include "gpuinfo/ids.hpp"
#include "gpuinfo/memory_source.hpp"
#include "gpuinfo/stream.hpp"

namespace gpuinfo {

struct PoolStatistics {
  std::size_t allocated_bytes = 0;  // held from the source: in use, or cached for reuse
  std::size_t allocated_buffers = 0;
  std::size_t locked_bytes = 0;  // in use, as rounded up
  std::size_t locked_buffers = 0;
  std::size_t requested_bytes = 0;  // in use, as asked for
  std::size_t peak_allocated_bytes = 0;
  std::size_t peak_locked_bytes = 0;
  std::size_t peak_requested_bytes = 0;
  std::size_t largest_free_block_bytes = 0;
  std::uint64_t cache_hits = 0;
  std::uint64_t cache_misses = 0;  // allocations that had to go to the source
};

// A block with neither lock is cached.
struct BlockInfo {
  std::uintptr_t address = 0;
  std::size_t bytes = 0;
  bool buffer_lock = false;
  bool user_lock = false;
  bool adopted = false;
};

class PoolExhaustedError : public OutOfMemoryError {
 public:
  PoolExhaustedError(std::size_t wanted, const PoolStatistics& at_failure, std::optional<std::size_t> cap);

  std::size_t requested_bytes;
  PoolStatistics statistics;
  std::optional<std::size_t> cap_bytes;
};

// A thread-safe caching allocator.
//
// A block is in use while it has either of two locks: that of the Buffer that owns it, and the user's. Memory that
// is freed on one stream is not handed to another until the work queued before the free has finished.
//
// Misuse, such as a double free or an unknown pointer, throws UsageError and changes nothing.
class Pool {
 public:
  static constexpr std::size_t default_step_bytes = 1024;
  static constexpr std::size_t max_step_bytes = std::size_t{1} << 30U;

  // Calls that name no stream are ordered on the one given here, if any.
  explicit Pool(std::unique_ptr<MemorySource> source, const Stream* stream = nullptr);
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool();

  // The result has the user lock. Zero bytes give null. Where the source is out of memory, this collects garbage,
  // tries once more, and then throws PoolExhaustedError.
  [[nodiscard]] void* allocate(std::size_t bytes);
  [[nodiscard]] void* allocate(std::size_t bytes, const Stream& stream);

  template <class T>
  [[nodiscard]] T* allocate_array(std::size_t count) {
    return static_cast<T*>(allocate(array_bytes(count, sizeof(T))));
  }
  template <class T>
  [[nodiscard]] T* allocate_array(std::size_t count, const Stream& stream) {
    return static_cast<T*>(allocate(array_bytes(count, sizeof(T)), stream));
  }

  // Clears the user lock. Name the stream that used the block last, unless it is the one that allocated it.
  // Null is ignored, here and by the lock functions.
  void free(const void* pointer);
  void free(const void* pointer, const Stream& stream);

  // The user lock keeps a block in use after its Buffer is gone.
  void lock(const void* pointer);
  void unlock(const void* pointer) { free(pointer); }
  [[nodiscard]] bool has_user_lock(const void* pointer) const;

  // Takes over foreign memory, with the user lock. Once it is free and its stream has caught up, it goes to the
  // deleter, which must not throw or use this pool. Without one, it has to come from cuMemAlloc or cudaMalloc.
  void adopt(void* pointer, std::size_t bytes, std::function<void(void*)> deleter = {});

  // Waits for the streams that hold freed blocks, gives all that is unused back to the source, and returns how much.
  std::size_t collect_garbage();

  // Sizes round up to the step and then to pool_alignment, so step 0 means alignment alone.
  [[nodiscard]] std::size_t step_bytes() const;
  void set_step_bytes(std::size_t step);

  // A limit on growth: allocated_bytes never rises above it.
  [[nodiscard]] std::optional<std::size_t> cap_bytes() const;
  void set_cap_bytes(std::optional<std::size_t> cap);

  [[nodiscard]] PoolStatistics statistics() const;
  void reset_peaks();

  // By rising address.
  [[nodiscard]] std::vector<BlockInfo> blocks() const;

  // Throws UsageError if the product overflows.
  static std::size_t array_bytes(std::size_t count, std::size_t element_bytes);

 private:
  template <class T>
  friend class Buffer;
  class State;

  void* allocate_for_buffer(std::size_t bytes, const Stream* stream);
  void pass_to_buffer(const void* pointer, std::size_t bytes);
  void release_from_buffer(const void* pointer, const Stream* stream) noexcept;

  std::unique_ptr<State> state_;
};

// Each device has one of each, in its primary context and ordered on its default stream.
Pool& device_pool();
Pool& device_pool(CudaOrdinal ordinal);
Pool& pinned_pool();
Pool& pinned_pool(CudaOrdinal ordinal);

// Ordinary memory. It needs no driver.
Pool& host_pool();

}  // namespace gpuinfo
