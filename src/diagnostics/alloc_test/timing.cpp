#include "diagnostics/alloc_test/timing.hpp"

#include <algorithm>
#include <random>

#include "core/statistics.hpp"
#include "diagnostics/alloc_test/allocators.hpp"
#include "process/signals.hpp"

namespace gpuinfo::alloc_test {
namespace {

constexpr std::uint64_t workload_pairs = 1'000'000;
constexpr Seconds time_for_each_phase{0.1};
constexpr std::size_t steps_per_batch = 256;

// Each halving of the largest size makes room for about twice the buffers.
unsigned size_classes(std::uint64_t live_buffers) {
  unsigned classes = 15;
  for (auto budget = std::uint64_t{12'500}; budget < live_buffers && classes > 4; budget *= 2) --classes;
  return classes;
}

template <class Allocator>
class Replay {
 public:
  Replay(Allocator& allocator, const job::model::AllocationTrace& trace)
      : allocator_{allocator}, trace_{trace}, streams_(trace.stream_count), slots_(trace.slot_count) {}
  Replay(const Replay&) = delete;
  Replay& operator=(const Replay&) = delete;
  ~Replay() {
    try {
      rewind();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the end of the context frees the rest
    }
  }

  // Replays the trace in batches of `batch` steps, until either limit is reached. Returns each batch's mean time for a
  // pair of steps (a free and an allocation).
  std::vector<double> run(std::size_t most_steps, std::size_t batch, std::optional<Seconds> limit) {
    std::vector<double> per_pair;
    const auto end = std::min(trace_.steps.size(), done_ + most_steps);
    for (const Stopwatch phase; done_ < end && (!limit || phase.elapsed() < *limit);) {
      process::throw_if_stop_requested();
      beat();
      const auto steps = std::span{trace_.steps}.subspan(done_, std::min(batch, end - done_));
      const Stopwatch stopwatch;
      for (const auto& step : steps) take(step);
      per_pair.push_back(2 * stopwatch.elapsed().count() / static_cast<double>(steps.size()));
      done_ += steps.size();
    }
    return per_pair;
  }

  [[nodiscard]] std::size_t steps_done() const { return done_; }

  void rewind() {
    synchronize();
    for (auto& slot : slots_) {
      if (slot != nullptr) allocator_.free(std::exchange(slot, nullptr), streams_.front());
    }
    done_ = 0;
  }

 private:
  void take(const job::model::AllocationStep& step) {
    auto& slot = slots_[step.slot];
    if (step.bytes == 0) {
      allocator_.free(std::exchange(slot, nullptr), streams_[step.stream]);
    } else {
      slot = allocator_.allocate(step.bytes, streams_[step.stream]);
    }
  }

  Allocator& allocator_;
  const job::model::AllocationTrace& trace_;
  std::vector<Stream> streams_;
  std::vector<void*> slots_;
  std::size_t done_ = 0;
};

template <class Allocator>
AllocatorTiming time_on(Allocator& allocator, const job::model::AllocationTrace& trace, std::size_t filling_steps) {
  Replay replay{allocator, trace};
  const auto all = trace.steps.size();
  const bool steady = filling_steps > 0;
  const auto share = steady ? (all - filling_steps) / 5 * 2 : all;
  const auto batch = std::clamp<std::size_t>(share / 32, 2, steps_per_batch);
  AllocatorTiming timing{Allocator::name};
  const auto note_memory = [&] {
    timing.peak_requested_bytes = job::model::peak_requested_bytes(trace, replay.steps_done());
    timing.peak_reserved_bytes = allocator.peak_reserved_bytes();
  };
  const auto start_phase = [&] {
    if (!steady) replay.rewind();
  };

  replay.run(steady ? filling_steps : all, batch, std::nullopt);
  if (steady) {
    replay.run(share, batch, time_for_each_phase);
  } else {
    note_memory();
  }
  start_phase();
  const auto first_timed = replay.steps_done();
  timing.per_pair = Seconds{median(replay.run(share, batch, (steady ? 1 : 10) * time_for_each_phase))};
  timing.pairs = (replay.steps_done() - first_timed) / 2;
  // Single pairs are timed in a separate phase, because reading the clock costs a good part of the pool's time for a
  // pair.
  start_phase();
  timing.tail_per_pair =
      Seconds{quantile(replay.run(std::min<std::size_t>(share, 100'000), 2, time_for_each_phase), 0.99)};
  if (steady) note_memory();
  return timing;
}

AllocatorTiming untimed(const char* name, const std::string& reason) {
  return {name, Unknown{reason}, Unknown{reason}, 0, 0, Unknown{reason}};
}

template <class Allocator, class... Arguments>
AllocatorTiming try_to_time(const job::model::AllocationTrace& trace, std::size_t filling_steps,
                            Arguments... arguments) {
  try {
    Allocator allocator{arguments...};
    return time_on(allocator, trace, filling_steps);
  } catch (const OutOfMemoryError&) {
    return untimed(Allocator::name, "the allocator ran out of memory");
  } catch (const UnavailableError&) {
    return untimed(Allocator::name, "the driver refuses this allocator");
  }
}

}  // namespace

job::model::AllocationTrace random_workload(std::uint64_t live_buffers, std::uint64_t budget_bytes,
                                            std::uint64_t seed) {
  std::mt19937_64 random{seed};
  auto classes = size_classes(live_buffers);
  while (classes > 1 && (std::uint64_t{128} << classes) > budget_bytes / 64) --classes;
  const auto mean_bytes = KiB + ((std::uint64_t{128} << classes) / classes);
  live_buffers = std::clamp<std::uint64_t>(budget_bytes / 4 / mean_bytes, 1, live_buffers);
  const auto size = [&] {
    const auto span = std::uint64_t{256} << (random() % classes);
    return 256 + (random() % span);
  };
  job::model::AllocationTrace trace{.slot_count = static_cast<std::uint32_t>(live_buffers)};
  const auto pairs = std::min(workload_pairs, 100 * live_buffers);
  trace.steps.reserve(live_buffers + (2 * pairs));
  for (std::uint32_t slot = 0; slot < trace.slot_count; ++slot) trace.steps.push_back({size(), slot});
  for (std::uint64_t pair = 0; pair < pairs; ++pair) {
    const auto slot = static_cast<std::uint32_t>(random() % live_buffers);
    trace.steps.push_back({0, slot});
    trace.steps.push_back({size(), slot});
  }
  return trace;
}

std::vector<AllocatorTiming> time_allocators(const job::model::AllocationTrace& trace, const TimingPlan& plan,
                                             const DeviceProperties& device) {
  return {try_to_time<PoolAllocator>(trace, plan.filling_steps, plan.step_bytes, plan.budget_bytes),
          try_to_time<DriverAllocator>(trace, plan.filling_steps),
          device.features.memory_pools ? try_to_time<AsyncAllocator>(trace, plan.filling_steps)
                                       : untimed(AsyncAllocator::name, "this GPU or driver lacks cuMemAllocAsync")};
}

}  // namespace gpuinfo::alloc_test
