#pragma once

#include <atomic>
#include <functional>
#include <span>
#include <string>

#include "core/check.hpp"
#include "core/units.hpp"
#include "gpu/builtin_kernels.hpp"
#include "gpuinfo/buffer.hpp"
#include "gpuinfo/device.hpp"
#include "kernels/tasks.hpp"

namespace gpuinfo::load {

using Words = std::span<std::uint64_t>;

// How many 64-bit words were to be verified, were verified, and were wrong, since the last take_verdict().
struct DataVerdict {
  std::uint64_t planned = 0;
  std::uint64_t verified = 0;
  std::uint64_t bad = 0;

  [[nodiscard]] bool intact() const { return bad == 0 && verified == planned && planned > 0; }

  // A fail for wrong data, incomplete for data that was not all compared, and otherwise a pass with this message.
  [[nodiscard]] Check as_check(CheckId id, std::string passed) const;
};

// Whether CUDA_LAUNCH_BLOCKING makes every launch wait for its kernel.
bool launches_block();

// The tools that most diagnostics need on the current device: verified data, delays, and timing behind a gate.
class TaskKernels {
 public:
  explicit TaskKernels(DeviceProperties device);
  TaskKernels(const TaskKernels&) = delete;
  TaskKernels& operator=(const TaskKernels&) = delete;
  ~TaskKernels() { open_gate(); }

  [[nodiscard]] const DeviceProperties& device() const { return device_; }
  [[nodiscard]] const BuiltinKernels& kernels() const { return kernels_; }

  // These two may be called from any thread.
  void fill(const Stream& stream, Words words, std::uint64_t key) const;
  void verify(const Stream& stream, Words words, std::uint64_t key);

  // For other kernels that verify data. Returns the device counters they add to, and notes how many words to expect.
  kernels::DataTally* tally_for(std::uint64_t planned_words);

  void note_compared_on_host(std::uint64_t words, std::uint64_t bad);

  // Waits for the device, and resets the counts.
  DataVerdict take_verdict();

  // The gate holds a stream while work is queued behind it, so that the GPU runs that work back to back and the host's
  // launch overhead stays out of the timing. close_gate launches a one-thread kernel that spins on a counter in pinned
  // host memory. open_gate advances the counter, which releases every gate closed so far. Between the two calls the
  // host must not wait for the stream, since the stream is waiting for the host. That rules out synchronising, and also
  // calls that may synchronise implicitly: a kernel's first launch (lazy loading), cuMemFree, a copy to or from
  // pageable memory, or more launches than the driver's queue holds. Such a mistake does not deadlock, because the
  // kernel gives up after patience_nanoseconds(). But nothing reports that time-out, and the timing then includes the
  // host's delays. Under CUDA_LAUNCH_BLOCKING the gate's own launch would block, so close_gate does nothing.
  void close_gate(const Stream& stream);
  void open_gate();

  // How long a kernel may spin on a flag before it gives up. It is shorter on a GPU with a display watchdog.
  [[nodiscard]] std::uint64_t patience_nanoseconds() const;

  // The GPU's time for what `enqueue` puts in the stream. Each of those kernels must have been launched once before, so
  // that it is not loaded while the gate is closed.
  Seconds time(const Stream& stream, const std::function<void()>& enqueue);

 private:
  DeviceProperties device_;
  Buffer<kernels::DataTally> tally_;
  Buffer<std::uint64_t> gate_;
  std::uint64_t gates_closed_ = 0;
  std::atomic<std::uint64_t> planned_ = 0;
  DataVerdict on_host_;
  Event start_{EventTiming::on};
  Event end_{EventTiming::on};
  BuiltinKernels kernels_;  // last, so that its destructor waits for the device before the buffers are freed
};

}  // namespace gpuinfo::load
