// The adapter for PyTorch's allocator. No one interface of it tells everything, so three are combined:
// - The allocator's entry points are wrapped. They give the requested size, and a safe moment to attach the tracker.
// - A trace tracker gives the stream, and each free once no stream uses the block. 2.1 has no trackers. They are apart
//   from the job's own history, and outlast any change to it.
// - libc10_cuda reports each block to the profiler through libc10, and the tracer stands in between. That gives the
//   rounded size, and is all there is in a stripped library. Each report is checked against the tracker's entry.
// With backend:cudaMallocAsync every tensor is a driver call, so only its failures are told of here.

#include "job/inject/pools/pytorch.hpp"

#include <utility>

#include "job/inject/census/census.hpp"
#include "job/inject/driver.hpp"
#include "job/inject/policies/card.hpp"
#include "job/inject/policies/guard.hpp"
#include "job/inject/policies/spill.hpp"
#include "job/inject/pools/pool.hpp"
#include "job/inject/pools/pytorch_guard.hpp"

namespace gpuinfo::job::inject {
namespace {

constinit Pool pytorch_pool{Source::pytorch};
constinit std::atomic<PytorchAllocator*> pytorch_allocator{nullptr};

enum class Tracker : std::uint8_t { absent, attached, working, distrusted };
constinit std::atomic<Tracker> tracker_state{Tracker::absent};

// What is known of the allocation that this thread is in.
struct TensorRequest {
  std::uint64_t bytes = 0;
  std::optional<PoolBlock> traced{};
};
constinit thread_local TensorRequest request_under_way;

void distrust_tracker() {
  if (tracker_state.exchange(Tracker::distrusted) != Tracker::distrusted)
    pytorch_pool.tell_of_gap("This PyTorch's allocator does not report as gpuinfo expects, so tensors may be missing.");
}

bool is_of_private_pool(const TraceEntry& entry) {
  if (pytorch_allocator.load()->names_private_pools) return entry.private_pool != std::array<std::uint64_t, 2>{};
  auto status = CU_STREAM_CAPTURE_STATUS_NONE;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return entry.stream != 0 && query::capture_status(reinterpret_cast<CUstream>(entry.stream), &status) &&
         status != CU_STREAM_CAPTURE_STATUS_NONE;
}

void track(const TraceEntry& entry) {
  using enum TraceEntry::Action;
  if (tracker_state == Tracker::distrusted) return;
  if (entry.action == alloc) request_under_way.traced = {entry.device, entry.address, entry.bytes, 0, entry.stream};
  if (entry.action == free_completed) pytorch_pool.freed(entry.device, entry.address);
  if (entry.action == oom) {
    request_under_way.bytes = 0;
    pytorch_pool.refused(entry.device, entry.bytes, entry.address);
  }
  if ((entry.action == segment_alloc || entry.action == segment_map) && is_of_private_pool(entry))
    pytorch_pool.reserved_privately(entry.device, entry.address, entry.bytes);
}

// PyTorch calls this after it has let go of its lock, and before it throws. `most_bytes` is the job's own limit if it
// has set one, and otherwise the card's size.
void observe_failure(std::int64_t device, std::size_t /*bytes*/, std::size_t most_bytes, std::size_t /*free*/) {
  std::size_t card_bytes = 0;
  if (query::total_memory(&card_bytes, static_cast<CUdevice>(device))) shrink_to_card(&card_bytes);
  if (most_bytes < card_bytes) pytorch_pool.limited(static_cast<int>(device), most_bytes);
  take_census_of_failure(Waits::without_gil);
}

void attach_tracker_once() {
  constinit static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, [] {
    pytorch_allocator.load()->observe_failures(observe_failure);
    if (!pytorch_allocator.load()->can_trace()) return;
    pytorch_allocator.load()->trace(track);
    tracker_state = Tracker::attached;
  });
}

// If the allocator throws, the destructor does not run: the tracer is built without exceptions.
class InAllocation {
 public:
  explicit InAllocation(std::size_t bytes) {
    if (bytes > 0) attach_tracker_once();
    request_under_way = {bytes};
    end_request_with_retry();  // in case the last one threw
    if (pytorch_allocator.load()->backend == PytorchAllocator::Backend::native) begin_request_with_retry();
  }
  InAllocation(const InAllocation&) = delete;
  InAllocation& operator=(const InAllocation&) = delete;
  ~InAllocation() {
    end_request_with_retry();
    if (std::exchange(request_under_way, {}).traced) distrust_tracker();  // no report followed the entry
  }
};

template <class Result, class... Rest>
struct EntryPoint {
  static void wrap(PytorchAllocator& allocator, std::string_view function) {
    allocator.replace(function, reinterpret_cast<void*>(&call), original);
  }
  static Result call(void* self, std::size_t bytes, Rest... rest) {
    const InAllocation guard{bytes};
    return reinterpret_cast<decltype(&call)>(original)(self, bytes, rest...);
  }
  constinit static inline void* original = nullptr;
};

void attach_to(const Module& c10_cuda) {
  auto found = PytorchAllocator::find(c10_cuda);
  pytorch_pool.mark_as_watched();
  if (!found && guards())
    tell_of_unguarded("PyTorch's allocator was not found in libc10_cuda, so its tensors are not guarded.");
  if (!found) return;
  auto& allocator = *new PytorchAllocator{*std::move(found)};
  pytorch_allocator = &allocator;
  EntryPoint<ReturnedObject>::wrap(allocator, "Allocator8allocateEm");
  EntryPoint<void*>::wrap(allocator, "Allocator9raw_allocEm");
  EntryPoint<void*, void*>::wrap(allocator, "Allocator21raw_alloc_with_streamEmP11CUstream_st");
  if (guards()) guard_tensors_of(allocator);
}

void note_block(int device, std::uint64_t address, std::uint64_t granted_bytes) {
  const auto [requested_bytes, traced] = std::exchange(request_under_way, {});
  if (traced && traced->device == device && traced->address == address && traced->requested_bytes <= granted_bytes &&
      (requested_bytes == 0 || requested_bytes == traced->requested_bytes)) {
    if (tracker_state == Tracker::attached) tracker_state = Tracker::working;
    pytorch_pool.allocated({device, address, traced->requested_bytes, granted_bytes, traced->stream});
    return;
  }
  if (traced) distrust_tracker();
  const bool knows_request = requested_bytes > 0 && requested_bytes <= granted_bytes;
  pytorch_pool.allocated({device, address, knows_request ? requested_bytes : granted_bytes, granted_bytes});
  if (pytorch_allocator != nullptr) return;
  look_for_pytorch();
  constinit static std::atomic<bool> has_told{false};
  if (pytorch_allocator == nullptr && !has_told.exchange(true)) {
    pytorch_pool.tell_of_gap(
        "The symbols of PyTorch's allocator were not found in libc10_cuda, which may be stripped. So "
        "tensors count with their rounded sizes.");
  }
}

}  // namespace

void look_for_pytorch() {
  constinit static std::atomic<std::uint64_t> loads_seen{0};
  constinit static std::atomic<bool> is_found{false};
  if (is_found || !Pool::are_wanted()) return;
  if (const auto loads = count_of_loads(); loads_seen.exchange(loads) == loads) return;
  if (const auto c10_cuda = find_module("libc10_cuda"); c10_cuda && !is_found.exchange(true)) attach_to(*c10_cuda);
}

void note_stream_ordered_block(int device) {
  if (request_under_way.bytes > 0) pytorch_pool.counted(device, 0);  // only opens the pool, which tells of the rank
}

void note_question_of_free_memory(std::size_t free_bytes) {
  const auto* allocator = pytorch_allocator.load();
  CUdevice device = 0;
  if (allocator == nullptr || allocator->backend != PytorchAllocator::Backend::cuda_malloc_async ||
      request_under_way.bytes == 0 || !query::current_device(&device))
    return;
  pytorch_pool.refused(device, std::exchange(request_under_way.bytes, 0), free_bytes);
  take_census_of_failure(Waits::never);
}

#define GPUINFO_REPORT_USE "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"
#define GPUINFO_REPORT_FAILURE "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE"

// NOLINTBEGIN(misc-use-internal-linkage): the loader binds libc10_cuda to these
[[gnu::visibility("default")]] void report_use(void* address, std::int64_t change, std::size_t allocated,
                                               std::size_t reserved, TorchDevice device) __asm__(GPUINFO_REPORT_USE);
[[gnu::visibility("default")]] void report_failure(std::int64_t bytes, std::size_t allocated, std::size_t reserved,
                                                   TorchDevice device) __asm__(GPUINFO_REPORT_FAILURE);
// NOLINTEND(misc-use-internal-linkage)

void report_use(void* address, std::int64_t change, std::size_t allocated, std::size_t reserved, TorchDevice device) {
  constinit static HiddenFunction original{GPUINFO_REPORT_USE, &report_use};
  original.find()(address, change, allocated, reserved, device);
  const auto* allocator = pytorch_allocator.load();
  if (!device.is_cuda() || !Pool::are_wanted() ||
      (allocator != nullptr && allocator->backend != PytorchAllocator::Backend::native))
    return;
  if (change > 0) {
    note_block(device.index, reinterpret_cast<std::uintptr_t>(address), static_cast<std::uint64_t>(change));
    pytorch_pool.counted(device.index, allocated);
  } else if (tracker_state != Tracker::working) {
    pytorch_pool.freed(device.index, reinterpret_cast<std::uintptr_t>(address));
  }
}

void report_failure(std::int64_t bytes, std::size_t allocated, std::size_t reserved, TorchDevice device) {
  constinit static HiddenFunction original{GPUINFO_REPORT_FAILURE, &report_failure};
  original.find()(bytes, allocated, reserved, device);
  end_request_with_retry();
  if (!device.is_cuda() || !Pool::are_wanted() || tracker_state == Tracker::attached ||
      tracker_state == Tracker::working)
    return;
  const auto requested = std::exchange(request_under_way.bytes, 0);
  pytorch_pool.refused(device.index, requested > 0 ? requested : static_cast<std::uint64_t>(bytes),
                       free_bytes_on(device.index));
}

}  // namespace gpuinfo::job::inject
