#pragma once

#include "diagnostics/bench/bench.hpp"
#include "load/memory_budget.hpp"

namespace gpuinfo::bench {

// What the groups of benchmarks share in one GPU's worker.
class Session {
 public:
  Session(const load::TargetGpu& where, const Options& wanted, const load::Publish<Result>& publish);

  // The size of each buffer: the user's --size, or else `preferred`, shrunk until `buffers` of them fit. Throws
  // OutOfMemoryError.
  [[nodiscard]] std::uint64_t buffer_bytes(std::uint64_t preferred, std::uint64_t buffers) const;

  // The smallest buffer whose rate reflects DRAM. L2 serves too much of a smaller one.
  [[nodiscard]] std::uint64_t least_dram_bytes() const;
  [[nodiscard]] const load::MemoryBudget& budget() const { return result_.budget; }

  // Measures the benchmark at `size_bytes`, if it was selected. With --sweep, a rate is also measured at each smaller
  // power of two.
  void run(std::string_view name, std::uint64_t size_bytes,
           const std::function<Figure(std::uint64_t size_bytes)>& measure_at);

  // The GPU time of one call of `enqueue`. Each sample lasts a few milliseconds, and is queued behind a gate kernel so
  // that the host's delays are not timed.
  load::Measurement time_on_gpu(const std::function<void()>& enqueue);

  void note_link(const LoadedLink& link) { result_.link = link; }
  // Records that a benchmark needs more memory than may be taken beside another job.
  void leave_out(std::string_view name);
  // The GPU, or this build's code for it, cannot run that benchmark.
  void note_lacking(const std::string& name);
  void finish();

  const load::TargetGpu& target;
  const Options& options;
  const Reading<std::string> virtualization = target.nvml().and_then(&node::NvmlDevice::virtualization);

  const Stream& stream;
  load::TaskKernels tasks;
  BuiltinKernels kernels;

 private:
  [[nodiscard]] std::vector<std::string> disturbances_now() const;
  [[nodiscard]] std::optional<Handicap> handicap_of(const Figure& figure) const;

  const load::Publish<Result>& publish_;

  Result result_;
};

// The figure for `work` bytes or operations in the measured time.
Figure rate_of(double work, const load::Measurement& measurement);

void measure_memory(Session& session);
void measure_transfers(Session& session);
void measure_latencies(Session& session);
void measure_compute(Session& session);

}  // namespace gpuinfo::bench
