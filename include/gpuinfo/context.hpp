#pragma once

#include <memory>

#include "gpuinfo/ids.hpp"

namespace gpuinfo {

// A context that something else owns, or none.
class ContextView {
 public:
  explicit ContextView(void* native = nullptr) : native_{native} {}

  // This thread's.
  static ContextView current();
  static ContextView primary(CudaOrdinal ordinal);

  void make_current() const;
  [[nodiscard]] void* native_handle() const { return native_; }  // a CUcontext

  explicit operator bool() const { return native_ != nullptr; }
  bool operator==(const ContextView&) const = default;

 private:
  void* native_;
};

// A context of its own, apart from the device's primary one. Creating it leaves the current context as it was.
class Context {
 public:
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

// Makes a context current until the end of the scope. If that fails, the calls inside the scope report it.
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
