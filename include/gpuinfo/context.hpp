#pragma once

#include <memory>

#include "gpuinfo/ids.hpp"

// Threads may share these objects, except ScopedContext. Which context is current is a property of each thread.
// Nothing here is ordered on a stream. error.hpp lists what any driver call can throw.
namespace gpuinfo {

// A handle to a CUDA context that something else owns. It may be empty.
class ContextView {
 public:
  explicit ContextView(void* native = nullptr) : native_{native} {}

  // The calling thread's current context; empty if it has none.
  static ContextView current();

  // The device's primary context, which is retained until release_device. Throws UsageError for an unknown ordinal.
  static ContextView primary(CudaOrdinal ordinal);

  void make_current() const;
  [[nodiscard]] void* native_handle() const { return native_; }  // a CUcontext

  explicit operator bool() const { return native_ != nullptr; }
  bool operator==(const ContextView&) const = default;

 private:
  void* native_;
};

// Owns a CUDA context that is separate from the device's primary context. Destroy all streams, events, pools and
// modules that were made in it first.
class Context {
 public:
  // Leaves the thread's current context as it was. Throws UsageError for an unknown ordinal.
  explicit Context(CudaOrdinal ordinal);

  [[nodiscard]] CudaOrdinal device() const { return device_; }
  [[nodiscard]] ContextView view() const { return ContextView{native_.get()}; }
  void make_current() const { view().make_current(); }

  bool operator==(const Context& other) const { return view() == other.view(); }
  bool operator==(ContextView other) const { return view() == other; }

 private:
  struct Destroy {
    void operator()(void* native) const noexcept;
  };

  CudaOrdinal device_;
  std::unique_ptr<void, Destroy> native_;
};

// Makes a context current on this thread until the end of the scope. If the switch fails, because there is no driver
// or the context was destroyed, nothing is thrown and the previous context stays current. The overload for an ordinal
// throws as ContextView::primary does.
class ScopedContext {
 public:
  explicit ScopedContext(ContextView context) noexcept;
  explicit ScopedContext(CudaOrdinal ordinal) : ScopedContext{ContextView::primary(ordinal)} {}
  ScopedContext(const ScopedContext&) = delete;
  ScopedContext& operator=(const ScopedContext&) = delete;
  ~ScopedContext();

 private:
  ContextView previous_;
  bool switched_ = false;
};

}  // namespace gpuinfo
