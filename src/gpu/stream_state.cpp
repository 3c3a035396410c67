#include "gpu/stream_state.hpp"

#include "gpuinfo/error.hpp"

namespace gpuinfo {

CUstream StreamState::handle() const {
  if (retired_) throw UsageError{"A stream was used after its device was released."};
  return handle_;
}

bool StreamState::idle() const {
  const std::scoped_lock lock{retiring_};
  if (retired_) return true;
  const ScopedContext scope{context_};
  return cuda().query_stream.succeeds_unless(CUDA_ERROR_NOT_READY, handle_);
}

void StreamState::synchronize() const {
  if (retired_) return;
  // Through an event, so that the lock is not held while waiting.
  const ScopedContext scope{context_};
  const Event done;
  record(done);
  done.synchronize();
}

void StreamState::record(const Event& event) const {
  const std::scoped_lock lock{retiring_};
  if (retired_) return;
  const ScopedContext scope{context_};
  cuda().record_event(native(event), handle_);
}

void StreamState::retire() noexcept {
  if (retired_) return;
  const ScopedContext scope{context_};
  cuda().synchronize_stream.attempt(handle_);
  const std::scoped_lock lock{retiring_};
  if (!retired_.exchange(true) && ownership_ == Ownership::owned) cuda().destroy_stream.attempt(handle_);
}

}  // namespace gpuinfo
