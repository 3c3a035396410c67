#include "gpu/native.hpp"
#include "gpu/polling.hpp"
#include "gpuinfo/stream.hpp"

namespace gpuinfo {

Event::Event(EventTiming timing) {
  context_in_use();
  CUevent event = nullptr;
  cuda().create_event(&event, timing == EventTiming::on ? CU_EVENT_DEFAULT : CU_EVENT_DISABLE_TIMING);
  native_.reset(event);
}

void Event::Destroy::operator()(void* native) const noexcept {
  cuda().destroy_event.attempt(static_cast<CUevent>(native));
}

void Event::record(const Stream& stream) const {
  const ScopedContext scope{stream.context()};
  cuda().record_event(native(*this), native(stream));
}

bool Event::reached() const {
  return cuda().query_event.succeeds_unless(CUDA_ERROR_NOT_READY, native(*this));
}

void Event::synchronize() const {
  cuda().synchronize_event(native(*this));
}

bool Event::synchronize_for(Seconds limit) const {
  return poll_until([&] { return reached(); }, limit);
}

Seconds Event::since(const Event& start) const {
  start.synchronize();
  synchronize();
  float milliseconds = 0;
  cuda().elapsed_milliseconds(&milliseconds, native(start), native(*this));
  return Seconds{static_cast<double>(milliseconds) / 1e3};
}

}  // namespace gpuinfo
