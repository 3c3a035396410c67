#pragma once

#include <pthread.h>
#include <sys/stat.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <string_view>

// The ring buffer through which the tracer, in every process of a job, sends events to gpuinfo. It is a file that both
// sides map, so a process's events survive its crash. Both sides come from one binary, so the layout needs no version.
// hooks.cpp has an overview of the tracer.
namespace gpuinfo::job::inject {

// Both files are in one folder, so the tracer finds the ring from its own path.
inline constexpr std::string_view library_name = "libgpuinfo-tracer.so";
inline constexpr std::string_view ring_name = "ring";

// A PID. A process in another PID namespace than gpuinfo's gets a unique negative number instead, since its own PID
// would name a different process here.
using ProcessId = std::int32_t;

enum class EventKind : std::uint32_t {  // NOLINT(performance-enum-size): leaves no padding
  device,                               // `bytes` is the GPU's size; the payload has its 16-byte UUID, then its name
  stack,                                // the payload has the frames, as `frame_separator` describes
  allocated,
  freed,
  refused,  // `block` has the device's free bytes; `bytes` is 0 if creating a context failed
  process_ended,
  untraced_program,  // the payload has its path
};

inline constexpr std::uint64_t free_bytes_unknown = ~std::uint64_t{0};

// A frame is three fields, each ended by this separator. A native frame has the module, the address within it, and an
// empty field. A Python frame has the file, the line and the function.
inline constexpr char frame_separator = '\x1f';

inline constexpr std::size_t largest_payload_bytes = 64 << 10U;

struct Event {
  EventKind kind{};
  std::uint32_t payload_bytes = 0;
  ProcessId process = 0;
  std::int32_t device = 0;  // the CUDA ordinal in that process
  std::int64_t unix_nanoseconds = 0;
  std::uint64_t block = 0;  // unique in the job
  std::uint64_t bytes = 0;
  std::uint64_t stack = 0;  // a hash, which a `stack` event has defined
};

struct Ring {
  pthread_mutex_t writer_lock{};  // robust, so that a writer may be killed while it holds it
  std::atomic<std::uint64_t> written_bytes;
  std::atomic<std::uint64_t> read_bytes;
  std::atomic<std::uint64_t> next_id;
  std::atomic<std::uint64_t> lost_events;
  std::atomic<bool> stalled;  // a writer has timed out, so no writer waits until gpuinfo reads again
  std::atomic<bool> met_unknown_allocator;
  std::atomic<ProcessId> job;
  std::atomic<bool> loaded_in_job;
  ino_t pid_namespace = 0;
  std::array<std::atomic<ProcessId>, 512> gpu_users;  // processes with no process_ended event yet; 0 is a free slot
  std::array<char, std::size_t{4} << 20U> bytes;
};

inline ino_t own_pid_namespace() {
  struct stat link{};
  return stat("/proc/self/ns/pid", &link) == 0 ? link.st_ino : 0;
}

}  // namespace gpuinfo::job::inject
