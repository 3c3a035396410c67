#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

#include "gpuinfo/context.hpp"
#include "gpuinfo/ids.hpp"

namespace gpuinfo {

class Event;
class StreamState;

enum class StreamPriority : std::uint8_t { normal, high };

struct StreamOptions {
  StreamPriority priority = StreamPriority::normal;
  bool follows_legacy_stream = false;  // CUDA's "blocking" streams wait for the legacy default stream, and it for them
};

// A queue of work on one device. It may be used from any thread, whatever device is current there.
class Stream {
 public:
  // In this thread's current context.
  explicit Stream(const StreamOptions& options = {});

  // Wraps another library's CUstream, of the current context, which has to outlive the result.
  static Stream borrow(void* native);

  // CUDA's legacy default stream in the current context.
  static Stream legacy();

  Stream(Stream&&) noexcept = default;
  Stream& operator=(Stream&& other) noexcept;

  // Waits for the work in the stream.
  ~Stream();

  // Either pointer may be to device, pinned or ordinary host memory.
  void copy(void* to, const void* from, std::size_t bytes) const;
  void fill(void* device_memory, std::uint8_t value, std::size_t bytes) const;

  // The function runs on a thread of the driver's. It must not throw, call CUDA or use a pool.
  void call_on_host(std::function<void()> function) const;

  // Later work in this stream waits; the host does not.
  void wait_for(const Event& event) const;
  void wait_for(const Stream& other) const;

  [[nodiscard]] bool idle() const;
  void synchronize() const;

  // False if work remains at the end of the time.
  [[nodiscard]] bool synchronize_for(std::chrono::duration<double> limit) const;

  [[nodiscard]] CudaOrdinal device() const;
  [[nodiscard]] ContextView context() const;
  [[nodiscard]] void* native_handle() const;  // a CUstream, which is also a cudaStream_t

  // For the library's own use: what a pool holds on to, since it may outlive the stream.
  [[nodiscard]] const std::shared_ptr<StreamState>& state() const { return state_; }

 private:
  explicit Stream(std::shared_ptr<StreamState> state) : state_{std::move(state)} {}

  std::shared_ptr<StreamState> state_;
};

enum class EventTiming : std::uint8_t { off, on };

// A point in a stream's work.
class Event {
 public:
  // In this thread's current context.
  explicit Event(EventTiming timing = EventTiming::off);

  void record(const Stream& stream) const;

  // True also of an event that was never recorded.
  [[nodiscard]] bool reached() const;
  void synchronize() const;
  [[nodiscard]] bool synchronize_for(std::chrono::duration<double> limit) const;

  // Waits for this event. Both need EventTiming::on.
  [[nodiscard]] std::chrono::duration<double> since(const Event& start) const;

  [[nodiscard]] void* native_handle() const { return native_.get(); }  // a CUevent

 private:
  struct Destroy {
    void operator()(void* native) const noexcept;
  };

  std::unique_ptr<void, Destroy> native_;
};

// One for each device, shared by all threads.
const Stream& default_stream();
const Stream& default_stream(CudaOrdinal ordinal);

// One for each thread and device, made on first use and released when the thread ends.
const Stream& thread_stream();
const Stream& thread_stream(CudaOrdinal ordinal);

// Waits for all work on the current device, or on the one named.
void synchronize();
void synchronize(CudaOrdinal ordinal);

// Waits for all of this library's streams on the device, and the legacy stream. False if work remains.
[[nodiscard]] bool synchronize_for(std::chrono::duration<double> limit);
[[nodiscard]] bool synchronize_for(CudaOrdinal ordinal, std::chrono::duration<double> limit);

}  // namespace gpuinfo
