#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cstdint>
#include <cstring>

// Two ways to read another library's private structs.
// NOLINTBEGIN(performance-no-int-to-ptr): the structs are known only by their offsets
namespace gpuinfo::job::inject {

struct DirectMemory {
  template <class T>
  [[nodiscard]] T read(std::uintptr_t address) const {
    T value;
    std::memcpy(static_cast<void*>(&value), reinterpret_cast<const void*>(address), sizeof value);
    return value;
  }
};

// Reads through a pipe, so that a wild pointer gives zero and sets `has_failed`, where it would crash the job.
class MemoryProbe {
 public:
  MemoryProbe() : is_open_{pipe2(pipe_.data(), O_CLOEXEC | O_NONBLOCK) == 0} {}
  MemoryProbe(const MemoryProbe&) = delete;
  MemoryProbe& operator=(const MemoryProbe&) = delete;
  ~MemoryProbe() {
    for (const int end : pipe_) {
      if (is_open_) close(end);
    }
  }

  template <class T>
  [[nodiscard]] T read(std::uintptr_t address) {
    T value{};
    constexpr auto size = static_cast<ssize_t>(sizeof value);
    has_failed_ = has_failed_ || write(pipe_[1], reinterpret_cast<const void*>(address), size) != size ||
                  ::read(pipe_[0], &value, size) != size;
    return has_failed_ ? T{} : value;
  }

  [[nodiscard]] bool is_open() const { return is_open_; }
  [[nodiscard]] bool has_failed() const { return has_failed_; }

 private:
  std::array<int, 2> pipe_{-1, -1};
  bool is_open_;
  bool has_failed_ = false;
};

}  // namespace gpuinfo::job::inject
// NOLINTEND(performance-no-int-to-ptr)
