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

// A block with neither lock is free, and cached for reuse.
struct BlockInfo {
  std::uintptr_t address = 0;
  std::size_t bytes = 0;
  bool buffer_lock = false;
  bool user_lock = false;
  bool adopted = false;  // it came from Pool::adopt
};

// Has the size of the request, and the state of the pool when the request failed.
class PoolExhaustedError : public OutOfMemoryError {
 public:
  PoolExhaustedError(std::size_t wanted, const PoolStatistics& at_failure, std::optional<std::size_t> cap);

  std::size_t requested_bytes;
  PoolStatistics statistics;
  std::optional<std::size_t> cap_bytes;
};

// A stream-ordered caching allocator. Any number of threads may share one.
//
// A block is in use while it has either of two locks: that of the Buffer that owns it, or the user lock.
//
// Each block belongs to a stream: the one that allocated it, until a free names another. Once freed, the block can be
// reused at once by that stream, and by other streams only when the work that was queued before the free is done. A
// pinned or host block always waits for that work, since the host could write to it. The pool does not track which
// streams use a block, so the caller must order any use by another stream. Do not allocate while one of the pool's
// streams is being captured into a graph.
//
// Misuse, such as an unknown pointer, throws UsageError and changes nothing. A double free is caught only until the
// address is handed out again. A call that has to grow the pool or wait for a stream can also throw what any driver
// call can (see error.hpp).
class Pool {
 public:
  static constexpr std::size_t default_step_bytes = 1024;
  static constexpr std::size_t max_step_bytes = std::size_t{1} << 30U;

  // An allocation that names no stream is ordered on the stream given here. With none, such a block can be reused as
  // soon as it is freed.
  explicit Pool(std::unique_ptr<MemorySource> source, const Stream* stream = nullptr);
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;

  // Waits for the streams of its blocks, and releases all memory, including blocks that are still in use.
  ~Pool();

  // Allocates in the order of the stream, and sets the user lock. Zero bytes give null. If the source is out of
  // memory, this calls collect_garbage, tries once more, and then throws PoolExhaustedError.
  [[nodiscard]] void* allocate(std::size_t bytes);
  [[nodiscard]] void* allocate(std::size_t bytes, const Stream& stream);

  // As allocate. Also throws UsageError if the size in bytes overflows.
  template <class T>
  [[nodiscard]] T* allocate_array(std::size_t count) {
    return static_cast<T*>(allocate(array_bytes(count, sizeof(T))));
  }
  template <class T>
  [[nodiscard]] T* allocate_array(std::size_t count, const Stream& stream) {
    return static_cast<T*>(allocate(array_bytes(count, sizeof(T)), stream));
  }

  // Clears the user lock, which frees the block unless a Buffer owns it. The first overload frees in the order of the
  // block's own stream. If another stream used the block last, name it. If the block's other lock was cleared on a
  // different stream, this waits for that stream. Null is ignored, here and by the three lock functions.
  void free(const void* pointer);
  void free(const void* pointer, const Stream& stream);

  // The user lock keeps a block in use after its Buffer is destroyed.
  void lock(const void* pointer);
  void unlock(const void* pointer) { free(pointer); }
  [[nodiscard]] bool has_user_lock(const void* pointer) const;

  // Takes ownership of memory from another allocator, and sets the user lock. Freeing it waits for the pool's own
  // stream and for any that the free names, and then calls the deleter, which must not throw or use this pool. Without
  // a deleter, the memory must come from cuMemAlloc or cudaMalloc. Throws PoolExhaustedError if it would exceed the
  // cap, and UsageError for null or empty memory.
  void adopt(void* pointer, std::size_t bytes, std::function<void(void*)> deleter = {});

  // Waits for every stream that has freed blocks, releases all unused extents to the source, and returns their bytes.
  // Other threads that use the pool wait meanwhile.
  std::size_t collect_garbage();

  // Sizes round up to the step and then to pool_alignment, so step 0 means alignment alone. A step above
  // max_step_bytes throws UsageError.
  [[nodiscard]] std::size_t step_bytes() const;
  void set_step_bytes(std::size_t step);

  // The pool never grows beyond its cap. Lowering the cap releases nothing.
  [[nodiscard]] std::optional<std::size_t> cap_bytes() const;
  void set_cap_bytes(std::optional<std::size_t> cap);

  [[nodiscard]] PoolStatistics statistics() const;
  void reset_peaks();

  // All blocks, free and in use, by rising address.
  [[nodiscard]] std::vector<BlockInfo> blocks() const;

  // count * element_bytes. Throws UsageError if that overflows.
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

// Each device has one pool of each kind, made on first use in its primary context and ordered on its default_stream.
// Without an ordinal, these give the current device's. An unknown ordinal throws UsageError.
Pool& device_pool();
Pool& device_pool(CudaOrdinal ordinal);
Pool& pinned_pool();
Pool& pinned_pool(CudaOrdinal ordinal);

// One pool of ordinary host memory for the whole process. It has no stream, and needs no driver.
Pool& host_pool();

}  // namespace gpuinfo
