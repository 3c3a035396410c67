#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

#include "gpuinfo/context.hpp"
#include "gpuinfo/ids.hpp"

// error.hpp lists what any driver call can throw. An error in queued work is thrown by a later call, usually a wait.
namespace gpuinfo {

class Event;
class StreamState;

enum class StreamPriority : std::uint8_t { normal, high };

struct StreamOptions {
  StreamPriority priority = StreamPriority::normal;
  bool follows_legacy_stream = false;  // CUDA's "blocking" streams wait for the legacy default stream, and it for them
};

// A CUDA stream. Threads may share it through its const members, whichever device is current on each. After
// release_device, queueing work or synchronize() throws UsageError.
class Stream {
 public:
  // Creates a stream in this thread's current context.
  explicit Stream(const StreamOptions& options = {});

  // Wraps a CUstream that another library owns. It must belong to the current context, and outlive the result.
  static Stream borrow(void* native);

  // CUDA's legacy default stream in the current context.
  static Stream legacy();

  Stream(Stream&&) noexcept = default;
  Stream& operator=(Stream&& other) noexcept;

  // Waits for the work in the stream, even in a borrowed one. Errors are ignored.
  ~Stream();

  // These two queue work in this stream, so the memory must stay valid until that work is done. Either pointer of a
  // copy may be to device, pinned or ordinary host memory. With ordinary memory, the call may block.
  void copy(void* to, const void* from, std::size_t bytes) const;
  void fill(void* device_memory, std::uint8_t value, std::size_t bytes) const;

  // Queues the function, which later runs on a driver thread. It must not throw, call CUDA or use a pool.
  void call_on_host(std::function<void()> function) const;

  // Makes later work in this stream wait for the event, or for the work that is now in the other stream. The host
  // does not wait.
  void wait_for(const Event& event) const;
  void wait_for(const Stream& other) const;

  // Whether all queued work is done. It does not wait.
  [[nodiscard]] bool idle() const;

  // These two block until all queued work is done. The second returns false if the limit passes first.
  void synchronize() const;
  [[nodiscard]] bool synchronize_for(std::chrono::duration<double> limit) const;

  [[nodiscard]] CudaOrdinal device() const;
  [[nodiscard]] ContextView context() const;
  [[nodiscard]] void* native_handle() const;  // a CUstream, which is also a cudaStream_t

  // Internal. A pool keeps this state, because the pool may outlive the Stream.
  [[nodiscard]] const std::shared_ptr<StreamState>& state() const { return state_; }

 private:
  explicit Stream(std::shared_ptr<StreamState> state) : state_{std::move(state)} {}

  std::shared_ptr<StreamState> state_;
};

enum class EventTiming : std::uint8_t { off, on };

// A CUDA event, which marks a point in a stream's work. Threads may share it; the last record() counts.
class Event {
 public:
  // Creates an event in this thread's current context.
  explicit Event(EventTiming timing = EventTiming::off);

  // Marks the end of the work that is now in the stream, which must belong to the event's context.
  void record(const Stream& stream) const;

  // Does not wait. An event that was never recorded counts as reached.
  [[nodiscard]] bool reached() const;

  // These two block until the event is reached. The second returns false if the limit passes first.
  void synchronize() const;
  [[nodiscard]] bool synchronize_for(std::chrono::duration<double> limit) const;

  // Waits for both events, and returns the GPU time between them. Both must be recorded, and have EventTiming::on.
  [[nodiscard]] std::chrono::duration<double> since(const Event& start) const;

  [[nodiscard]] void* native_handle() const { return native_.get(); }  // a CUevent

 private:
  struct Destroy {
    void operator()(void* native) const noexcept;
  };

  std::unique_ptr<void, Destroy> native_;
};

// Any thread may call the functions below. Without an ordinal they use the current device, and an unknown ordinal
// throws UsageError.

// The library's own stream on a device, shared by all threads. It is not CUDA's legacy default stream. The reference is
// valid until release_device.
const Stream& default_stream();
const Stream& default_stream(CudaOrdinal ordinal);

// A stream for each thread and device. It is created on first use, and destroyed when the thread ends.
const Stream& thread_stream();
const Stream& thread_stream(CudaOrdinal ordinal);

// Blocks until all work in the current context, or in the device's primary context, is done.
void synchronize();
void synchronize(CudaOrdinal ordinal);

// Waits for this library's streams in the device's primary context, and for the legacy stream. Returns false if the
// limit passes first. Other libraries' non-blocking streams count only if they were wrapped with Stream::borrow.
[[nodiscard]] bool synchronize_for(std::chrono::duration<double> limit);
[[nodiscard]] bool synchronize_for(CudaOrdinal ordinal, std::chrono::duration<double> limit);

}  // namespace gpuinfo
