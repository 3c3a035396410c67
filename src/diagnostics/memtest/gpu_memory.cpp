#include "diagnostics/memtest/gpu_memory.hpp"

#include <algorithm>
#include <bit>
#include <thread>

#include "core/heartbeat.hpp"
#include "diagnostics/memtest/on_chip.hpp"
#include "kernels/images.hpp"
#include "process/signals.hpp"

namespace gpuinfo::memtest {
namespace {

using kernels::Action;

// The host synchronises after this many launches, so that it sees a request to stop within tens of milliseconds.
constexpr std::uint64_t launches_per_wait = 8;

// A launch covers about 2 ms of reading. Under a display's watchdog it covers less, so that it stays within 50 ms even
// when every word is bad.
std::uint64_t choose_words_per_launch(const DeviceProperties& device) {
  const double seconds = device.features.watchdog ? 0.00025 : 0.002;
  const auto bytes = static_cast<std::uint64_t>(device.peak_bytes_per_second().value_or(100e9) * seconds);
  return std::clamp(std::bit_floor(bytes), MiB, 4 * GiB) / word_bytes;
}

}  // namespace

GpuMemory::GpuMemory(const DeviceProperties& device, std::uint64_t allowed_bytes)
    : device_{device},
      stream_{default_stream()},
      kernels_{gpuinfo_memtest_image},
      evictor_{device, stream_, allowed_bytes},
      tally_{device_pool(), 1},
      tally_on_host_{pinned_pool(), 1},
      sm_tallies_{device_pool(), kernels::max_sm_count},
      sm_tallies_on_host_{pinned_pool(), kernels::max_sm_count},
      words_per_launch_{choose_words_per_launch(device)} {}

template <class Launch>
void GpuMemory::in_slices(WordRange range, kernels::Order order, const Launch& launch) {
  evictor_.evict(kernels_, stream_);
  // Slices end at multiples of their size, so that no tile but the first of a range straddles two regions.
  const auto end = range.first + range.count;
  const auto first_slice = range.first / words_per_launch_;
  const auto slice_count = divide_up(end, words_per_launch_) - first_slice;
  for (std::uint64_t done = 0; done < slice_count; ++done) {
    if (done > 0 && done % launches_per_wait == 0) stream_.synchronize();
    process::throw_if_stop_requested();
    const auto slice = first_slice + (order == kernels::Order::descending ? slice_count - 1 - done : done);
    const auto first = std::max(range.first, slice * words_per_launch_);
    launch(WordRange{first, std::min(end, (slice + 1) * words_per_launch_) - first});
  }
}

void GpuMemory::launch_sweep(const kernels::SweepArguments& arguments) {
  const LaunchShape shape{divide_up(arguments.word_count, kernels::tile_words), kernels::sweep_threads};
  switch (arguments.sweep.action) {
    case Action::write: kernels_.launch(stream_, shape, kernels::WriteSweep{arguments}); break;
    case Action::disturb: kernels_.launch(stream_, shape, kernels::DisturbSweep{arguments}); break;
    case Action::verify: kernels_.launch(stream_, shape, kernels::VerifySweep{arguments}); break;
    case Action::invert: kernels_.launch(stream_, shape, kernels::InvertSweep{arguments}); break;
    case Action::half_step: kernels_.launch(stream_, shape, kernels::HalfStepSweep{arguments}); break;
  }
}

Findings GpuMemory::sweep(const kernels::Sweep& sweep, WordRange range, unsigned kept) {
  stream_.fill(tally_.data(), 0, sizeof(kernels::Counts));
  in_slices(range, sweep.order, [&](WordRange slice) {
    launch_sweep(
        {sweep, &words_[slice.first], slice.first, slice.count, words_per_region(words_.size()), tally_.data(), kept});
  });
  return collect_findings();
}

Findings GpuMemory::collect_findings() {
  auto& tally = *tally_on_host_.data();
  tally.counts = {};  // so that a copy that does nothing cannot repeat the last good result
  stream_.copy(&tally, tally_.data(), sizeof tally.counts);
  stream_.synchronize();

  Findings findings{.bad_words = tally.counts.bad_words};
  for (const auto& lane : tally.counts.verified) findings.verified_words += lane.words;
  std::ranges::copy(tally.counts.by_bit, findings.by_bit.begin());
  std::ranges::copy(tally.counts.by_region, findings.by_region.begin());
  if (const auto listed = std::min<std::uint64_t>(tally.counts.mismatches_offered, kernels::max_mismatches);
      listed > 0) {
    stream_.copy(&tally, tally_.data(), sizeof tally);
    stream_.synchronize();
    findings.mismatches.assign(tally.mismatches, tally.mismatches + listed);
    // The tally is itself in suspect GPU memory, and the host will write to these indices, so drop any that is out of
    // range.
    std::erase_if(findings.mismatches, [&](const kernels::Mismatch& each) { return each.word >= words_.size(); });
  }
  return findings;
}

void GpuMemory::move(WordRange from, std::uint64_t to, Mover mover) {
  in_slices(from, kernels::Order::ascending, [&](WordRange slice) {
    auto* target = &words_[to + (slice.first - from.first)];
    if (mover == Mover::copy_engine) {
      stream_.copy(target, &words_[slice.first], slice.count * word_bytes);
    } else {
      kernels_.launch(stream_, {divide_up(slice.count / 2, kernels::block_threads), kernels::block_threads},
                      kernels::MoveWords{target, &words_[slice.first], slice.count});
    }
  });
  stream_.synchronize();
}

void GpuMemory::hold(Seconds duration) {
  evictor_.evict(kernels_, stream_);
  stream_.synchronize();
  for (const Stopwatch held; held.elapsed() < duration;) {
    process::throw_if_stop_requested();
    beat();
    std::this_thread::sleep_for(std::min(Seconds{0.05}, duration - held.elapsed()));
  }
}

OnChipFindings GpuMemory::test_on_chip(const OnChipStep& step) {
  return OnChipTester{device_, kernels_, stream_, sm_tallies_.span(), sm_tallies_on_host_.span()}.test(step, words_);
}

void GpuMemory::flip(const Flip& flip) {
  kernels_.launch(stream_, {}, kernels::FlipBits{&words_[flip.word], flip.mask});
}

std::vector<std::uint64_t> GpuMemory::read(std::span<const std::uint64_t> words) {
  evictor_.evict(kernels_, stream_);
  std::vector<std::uint64_t> values(words.size());
  for (std::size_t i = 0; i < words.size(); ++i) stream_.copy(&values[i], &words_[words[i]], word_bytes);
  stream_.synchronize();
  return values;
}

void GpuMemory::write(std::uint64_t word, std::uint64_t value) {
  stream_.copy(&words_[word], &value, word_bytes);
  stream_.synchronize();
}

}  // namespace gpuinfo::memtest
