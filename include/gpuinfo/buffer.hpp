#pragma once

#include <cstddef>
#include <span>
#include <type_traits>
#include <utility>

#include "gpuinfo/pool.hpp"

namespace gpuinfo {

// Owns uninitialised elements in a pool, which has to outlive it. The pool decides where they are: on the device,
// pinned, or in ordinary memory.
template <class T = std::byte>
class Buffer {
  static_assert(std::is_trivially_copyable_v<T> && alignof(T) <= pool_alignment);

 public:
  Buffer() = default;
  Buffer(Pool& pool, std::size_t count) : Buffer{pool, count, nullptr} {}
  Buffer(Pool& pool, std::size_t count, const Stream& stream) : Buffer{pool, count, &stream} {}

  // Takes over a pointer from Pool::allocate or Pool::adopt, and clears its user lock.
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

  // Frees it on the stream that allocated it, or on the one that used it last.
  void reset() noexcept { release(nullptr); }
  void reset(const Stream& stream) noexcept { release(&stream); }

  // Valid while this buffer lives.
  [[nodiscard]] T* data() const { return elements_.data(); }
  [[nodiscard]] std::span<T> span() const { return elements_; }
  [[nodiscard]] std::size_t size() const { return elements_.size(); }
  [[nodiscard]] std::size_t size_bytes() const { return elements_.size_bytes(); }

  // Sets the user lock, so that the pointer stays valid until Pool::unlock, even after this buffer is gone.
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
