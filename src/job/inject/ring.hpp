#pragma once

#include <linux/futex.h>
#include <pthread.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <climits>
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

// Who tells of an event: the driver, or a library that serves its arrays from a pool of the driver's blocks.
enum class Source : std::uint8_t { driver, pytorch, cupy, jax };

constexpr std::uint8_t bit_of(Source source) {
  return static_cast<std::uint8_t>(1U << static_cast<unsigned>(source));
}

enum class EventKind : std::uint8_t {
  device,  // `bytes` is the GPU's size; the payload has its 16-byte UUID, then its name
  stack,   // the payload has the frames, as `frame_separator` describes
  allocated,
  mapped,  // a block of cuMemCreate has got its `address`
  freed,
  refused,          // `address` has the device's free bytes; `bytes` is 0 if creating a context failed
  pool_opened,      // the payload has the process's RANK
  pool_peak,        // `bytes` is a new high of the pool's own counter, which includes its rounding
  pool_limit,       // `bytes` is the most that the pool may take
  private_segment,  // the `bytes` at `address` serve only a CUDA graph or a MemPool
  unwatched,        // the payload says what the tracer cannot see of the source; for the driver, of Python's stacks
  context_size,     // `bytes` is this process's; `address` has the most that the GPU could give the whole job
  over_card,        // the job holds `bytes` more than its card, as when a context has grown
  beyond_card,      // the payload says what the card's limit does not cover
  step,             // `bytes` counts an optimizer's steps
  census_offered,   // the process answers Ring::live_requests
  census_part,      // the payload goes on with the census's text
  census_end,       // `bytes` is the Occasion
  suspect,          // a launch that may have caused the crash which follows: see below
  faulted_page,     // at `address`, in the crash which follows
  crash,
  graph_node,  // of the graph `block`; the payload is as a suspect's, with a PointerMark before some pointers
  graph_made,  // the graph has the nodes that were just told of, and no others
  graph_replayed,
  unguarded,  // the payload says what --guard does not cover
  process_ended,
  untraced_program,  // the payload has its path
};

// In a `suspect`, `bytes` is the KernelKind, `block` the graph if it is one, and `address` the launch's time. The
// payload has the kernel's name, and a line for each pointer among its arguments. In a `crash`, `bytes` is CUDA's
// error; or 0 if --guard has found a bad access, at `address`. `block` is the PID as the process knows it, and the
// payload has its RANK. It `is_approximate` if there may be other suspects.

enum class PointerMark : char {
  in_large_struct = '=',  // it counts only if it is exactly a buffer's address
  may_be_leftover = '?',  // it counts only if the buffer's memory faults
};

// In the order of how often a kernel is to blame.
enum class KernelKind : std::uint8_t {
  own,       // the job's, or an extension's
  indexing,  // a library's, which takes addresses from the job's data
  library,
  collective,  // it waits for other GPUs
};

// The addresses after each guarded buffer that are never mapped. No power of two, so that a stride which leaves one
// buffer does not land just at the end of the next.
inline constexpr std::uint64_t guard_gap_bytes = std::uint64_t{510} << 20U;

// In the ring's folder, with the PID after it.
inline constexpr std::string_view core_dump_prefix = "core.";

enum class Occasion : std::uint8_t { step, failure, live_report, exit };

inline constexpr std::uint64_t free_bytes_unknown = ~std::uint64_t{0};

// A frame is three fields, each ended by this separator. A native frame has the module, the address within it, and an
// empty field. A Python frame has the file, the line and the function.
inline constexpr char frame_separator = '\x1f';

inline constexpr std::size_t most_suspects = 512;  // of a crash
inline constexpr std::size_t largest_payload_bytes = UINT16_MAX;

// What a refused request was for; see model::Content.
enum class Content : std::uint8_t { array, temporaries, new_state };

struct Event {
  EventKind kind{};
  Source source = Source::driver;
  std::uint8_t watched_pools = 0;  // in the driver's allocations: bit_of each pool that tells of its arrays
  bool is_stream_ordered : 1 = false;
  bool python_is_exiting : 1 = false;  // Python is tearing down its modules, after the last of the job's own code
  bool is_spilled : 1 = false;
  bool is_approximate : 1 = false;  // in context_size: NVML has no figure for this process
  bool is_beyond_card : 1 = false;  // these two say who has refused a request, if not the GPU
  bool is_beyond_host : 1 = false;
  bool has_ended_well_before : 1 = false;  // a suspect's kernel, from the same line
  std::int16_t device = 0;                 // the CUDA ordinal in that process
  std::uint16_t payload_bytes = 0;
  ProcessId process = 0;
  std::uint32_t padding_bytes = 0;  // what a pool adds to the request
  std::int64_t unix_nanoseconds = 0;
  std::uint64_t block = 0;  // a driver's block: its number, unique in the job; a pool's refusal: its Content
  std::uint64_t address = 0;
  std::uint64_t bytes = 0;
  std::uint64_t stack = 0;  // a hash, which a `stack` event has defined
  std::uint64_t stream = 0;
};
static_assert(sizeof(Event) == 64);

inline constexpr std::size_t most_gpu_users = 512;
inline constexpr std::size_t most_gpus = 64;
inline constexpr std::uint64_t no_limit = ~std::uint64_t{0};

using GpuId = std::array<char, 16>;  // its UUID

// What gpuinfo asks of the tracer beyond watching. See policies/.
struct Policy {
  bool keeps_ledger = false;  // the card and spilling need it
  bool spills = false;
  bool guards = false;
  std::uint64_t card_bytes = no_limit;
  std::uint64_t withheld_bytes = 0;              // the part of the card that shows as used and is never granted
  std::atomic<std::uint64_t> spill_limit_bytes;  // gpuinfo lowers it when the host runs short
  std::uint64_t last_step = 0;                   // gpuinfo ends the job after it; 0 for never
};

// What each of the job's processes holds, so that they share one card.
struct Ledger {
  struct Account {
    std::array<std::atomic<std::uint64_t>, most_gpus> on_gpu_bytes;  // in the order of `gpus`
    std::atomic<std::uint64_t> spilled_bytes;
  };

  pthread_mutex_t lock{};
  std::size_t gpu_count = 0;
  std::array<GpuId, most_gpus> gpus{};
  std::array<Account, most_gpu_users> accounts;  // in the order of Ring::gpu_users
};

struct Ring {
  // Returns whether this caller was the first to find that the process has ended.
  bool strike_off(std::size_t slot, ProcessId process) {
    if (gpu_users[slot] != process) return false;
    for (auto& held : ledger.accounts[slot].on_gpu_bytes) held = 0;
    ledger.accounts[slot].spilled_bytes = 0;
    return gpu_users[slot].compare_exchange_strong(process, 0);
  }

  void ring_census_bell() {
    ++census_bell;
    syscall(SYS_futex, &census_bell, FUTEX_WAKE, INT_MAX);
  }

  [[nodiscard]] std::uint64_t spilled_bytes() const {
    std::uint64_t sum = 0;
    for (const auto& account : ledger.accounts) sum += account.spilled_bytes;
    return sum;
  }

  pthread_mutex_t writer_lock{};  // robust, so that a writer may be killed while it holds it
  std::atomic<std::uint64_t> written_bytes;
  alignas(64) std::atomic<std::uint64_t> read_bytes;
  std::atomic<std::uint64_t> stack_epoch;  // gpuinfo raises it to have every stack described anew
  std::atomic<std::uint64_t> next_id;
  std::atomic<std::uint64_t> lost_events;
  std::atomic<bool> stalled;  // a writer has timed out, so no writer waits until gpuinfo reads again
  std::atomic<bool> met_unknown_allocator;
  std::atomic<ProcessId> job;
  std::atomic<bool> loaded_in_job;
  bool watches_pools = false;  // and Python's stacks
  ino_t pid_namespace = 0;
  // The processes with no process_ended event yet; 0 is a free slot.
  std::array<std::atomic<ProcessId>, most_gpu_users> gpu_users;
  std::atomic<std::uint32_t> live_requests;  // gpuinfo raises it to have every process take a census
  std::atomic<std::uint32_t> census_bell;    // a futex
  std::atomic<std::uint64_t> guarded_launches;
  std::atomic<std::uint64_t> unchecked_launches;  // not yet seen to end without a fault; collectives do not count
  std::atomic<std::uint64_t> guarded_buffers;
  Policy policy;
  Ledger ledger;
  std::array<char, std::size_t{16} << 20U> bytes;
};

inline ino_t own_pid_namespace() {
  struct stat link{};
  return stat("/proc/self/ns/pid", &link) == 0 ? link.st_ino : 0;
}

}  // namespace gpuinfo::job::inject
