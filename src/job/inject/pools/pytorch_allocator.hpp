#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "job/inject/modules.hpp"

// The private interface of PyTorch's allocator, in libc10_cuda. The order of its virtual functions changes with almost
// every release, so each is found by its name in the library's symbol table, and the name also fixes its signature.
// tests/frameworks/pytorch_releases tries this on the wheels of several releases.
namespace gpuinfo::job::inject {

// c10::Device
struct TorchDevice {
  std::int8_t type;
  std::int8_t index;

  [[nodiscard]] bool is_cuda() const { return type == 1; }
};

// How c10's TraceEntry begins, from 2.2 on.
struct TraceEntry {
  // NOLINTNEXTLINE(performance-enum-size): as in c10
  enum class Action : int { alloc = 0, free_completed = 2, segment_alloc = 3, segment_map = 5, oom = 8 };

  Action action;
  std::int8_t device;
  std::uint64_t address;  // for oom: the device's free bytes
  std::array<void*, 2> context;
  std::uint64_t stream;
  std::uint64_t bytes;
  std::array<std::uint64_t, 2> private_pool;  // only if PytorchAllocator::names_private_pools
};

class PytorchAllocator {
 public:
  enum class Backend : std::uint8_t { native, cuda_malloc_async };

  // Nothing if the symbol table lacks the allocator that is in use, as in a stripped library or with a pluggable one.
  static std::optional<PytorchAllocator> find(const Module& c10_cuda);

  // Gives the allocator a copy of its vtable, in which `replacement` stands for the function with this mangled name and
  // parameters, or with any parameters after a "*". What stood there goes into `original` first.
  void replace(std::string_view function, void* replacement, void*& original);

  [[nodiscard]] bool can_trace() const { return attach_tracker_ != nullptr; }
  // Call this only after the allocator's init(), and without any of its locks.
  void trace(void (*tracker)(const TraceEntry&)) const;

  // Likewise. It does nothing with a backend that has no observers.
  using FailureObserver = void(std::int64_t device, std::size_t bytes, std::size_t most_bytes, std::size_t free_bytes);
  void observe_failures(FailureObserver* observer) const;

  Backend backend = Backend::native;
  bool names_private_pools = false;

 private:
  using Tracker = std::function<void(const TraceEntry&)>;

  [[nodiscard]] void** slot_of(std::string_view function) const;

  void*** object_ = nullptr;
  void** vtable_ = nullptr;  // the copy, which is never freed
  void* const* original_vtable_ = nullptr;
  std::size_t slot_count_ = 0;
  std::vector<Symbol> functions_;
  void (*attach_tracker_)(void* allocator, Tracker tracker) = nullptr;
};

}  // namespace gpuinfo::job::inject
