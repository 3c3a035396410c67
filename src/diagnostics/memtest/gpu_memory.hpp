#pragma once

#include <span>

#include "diagnostics/memtest/tested_memory.hpp"
#include "gpu/builtin_kernels.hpp"
#include "gpuinfo/buffer.hpp"
#include "gpuinfo/device.hpp"
#include "kernels/on_chip_tests.hpp"
#include "load/cache_evictor.hpp"

namespace gpuinfo::memtest {

// Runs the steps of a plan on the current device. Construct it before allocating the memory to test, which may leave no
// room for its buffers.
class GpuMemory final : public TestedMemory {
 public:
  GpuMemory(const DeviceProperties& device, std::uint64_t allowed_bytes);

  // The caller keeps the memory alive.
  void attach(std::span<std::uint64_t> words) { words_ = words; }

  [[nodiscard]] const std::uint64_t* data() const { return words_.data(); }
  [[nodiscard]] std::uint64_t words_per_launch() const { return words_per_launch_; }

  [[nodiscard]] std::uint64_t word_count() const override { return words_.size(); }
  Findings sweep(const kernels::Sweep& sweep, WordRange range, unsigned kept) override;
  void move(WordRange from, std::uint64_t to, Mover mover) override;
  void hold(Seconds duration) override;
  OnChipFindings test_on_chip(const OnChipStep& step) override;
  void flip(const Flip& flip) override;
  std::vector<std::uint64_t> read(std::span<const std::uint64_t> words) override;
  void write(std::uint64_t word, std::uint64_t value) override;

 private:
  template <class Launch>
  void in_slices(WordRange range, kernels::Order order, const Launch& launch);
  void launch_sweep(const kernels::SweepArguments& arguments);
  Findings collect_findings();

  DeviceProperties device_;
  const Stream& stream_;
  BuiltinKernels kernels_;
  load::CacheEvictor evictor_;
  Buffer<kernels::Tally> tally_;
  Buffer<kernels::Tally> tally_on_host_;
  Buffer<kernels::SmTally> sm_tallies_;
  Buffer<kernels::SmTally> sm_tallies_on_host_;
  std::uint64_t words_per_launch_;
  std::span<std::uint64_t> words_;
};

}  // namespace gpuinfo::memtest
