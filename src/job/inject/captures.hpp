#pragma once

#include <atomic>

#include "job/inject/driver.hpp"

// While a stream is captured into a CUDA graph its work does not run, and most ways of waiting would spoil the capture.
namespace gpuinfo::job::inject {

constinit inline std::atomic<int> captures_under_way{0};

inline bool is_any_capture_under_way() {
  return captures_under_way > 0;
}

// The legacy stream cannot be captured.
inline bool is_captured(CUstream stream) {
  auto status = CU_STREAM_CAPTURE_STATUS_NONE;
  return is_any_capture_under_way() && stream != nullptr && stream != CU_STREAM_LEGACY &&
         query::capture_status(stream, &status) && status != CU_STREAM_CAPTURE_STATUS_NONE;
}

// Lets this thread wait for other streams during a capture, which another thread may begin at any moment.
class RelaxedCapture {
 public:
  RelaxedCapture() : is_exchanged_{query::exchange_capture_mode(&mode_)} {}
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() {
    if (is_exchanged_) query::exchange_capture_mode(&mode_);
  }

 private:
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
  bool is_exchanged_;
};

}  // namespace gpuinfo::job::inject
