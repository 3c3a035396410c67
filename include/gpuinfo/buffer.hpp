#pragma once

#include <cstddef>
#include <span>
#include <type_traits>
#include <utility>

#include "gpuinfo/pool.hpp"

namespace gpuinfo {

// Owns an uninitialised array in a pool, which must outlive the buffer. The pool decides where the array is: on the
// device, in pinned memory, or in ordinary host memory.
//
// One thread at a time may move or reset a buffer. The const members are safe from any number of threads.
template <class T = std::byte>
class Buffer {
  static_assert(std::is_trivially_copyable_v<T> && alignof(T) <= pool_alignment);

 public:
  Buffer() = default;

  // Allocates in the order of the given stream, or else of the pool's own. Throws PoolExhaustedError, or UsageError if
  // the size in bytes overflows.
  Buffer(Pool& pool, std::size_t count) : Buffer{pool, count, nullptr} {}
  Buffer(Pool& pool, std::size_t count, const Stream& stream) : Buffer{pool, count, &stream} {}

  // Takes over a pointer from Pool::allocate or Pool::adopt, and clears its user lock. Throws UsageError if
  // the pointer is not in use in this pool, already belongs to a Buffer, or has fewer elements.
  static Buffer own(Pool& pool, T* pointer, std::size_t count) {
    pool.pass_to_buffer(pointer, Pool::array_bytes(count, sizeof(T)));
    Buffer buffer;
    buffer.pool_ = &pool;
    buffer.elements_ = {pointer, count};
    return buffer;
  }

  Buffer(Buffer&& other) noexcept : pool_{other.pool_}, elements_{std::exchange(other.elements_, {})} {}
  Buffer& operator=(Buffer&& other) noexcept {
    Buffer taken{std::move(other)};
    std::swap(pool_, taken.pool_);
    std::swap(elements_, taken.elements_);
    return *this;
  }
  ~Buffer() { reset(); }

  // Frees, as the destructor does, in the order of the block's stream: the allocating one, or the one that an earlier
  // Pool::free of this pointer named. The pool does not track use: if any other stream used the buffer last, call
  // reset(that_stream), or the memory may be reused while that work still runs. A user lock keeps the block in use.
  void reset() noexcept { release(nullptr); }

  // Frees in the order of this stream. Work on the buffer in any other stream must be finished or ordered before it.
  void reset(const Stream& stream) noexcept { release(&stream); }

  // The pointer is valid until the buffer is reset or destroyed. It is null for an empty buffer.
  [[nodiscard]] T* data() const { return elements_.data(); }
  [[nodiscard]] std::span<T> span() const { return elements_; }
  [[nodiscard]] std::size_t size() const { return elements_.size(); }
  [[nodiscard]] std::size_t size_bytes() const { return elements_.size_bytes(); }

  // Sets the user lock, which keeps the pointer valid until Pool::unlock, even after this buffer is destroyed.
  [[nodiscard]] T* take_pointer() const {
    if (data() != nullptr) pool_->lock(data());
    return data();
  }

 private:
  Buffer(Pool& pool, std::size_t count, const Stream* stream)
      : pool_{&pool},
        elements_{static_cast<T*>(pool.allocate_for_buffer(Pool::array_bytes(count, sizeof(T)), stream)), count} {}

  void release(const Stream* stream) noexcept {
    if (data() != nullptr) pool_->release_from_buffer(std::exchange(elements_, {}).data(), stream);
  }

  Pool* pool_ = nullptr;
  std::span<T> elements_;
};

}  // namespace gpuinfo
