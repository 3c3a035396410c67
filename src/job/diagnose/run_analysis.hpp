#pragma once

#include <deque>

#include "core/check.hpp"
#include "job/diagnose/comparison.hpp"
#include "job/model/run_recording.hpp"

// Puts the three views of a job together, for one GPU at a time.
namespace gpuinfo::job::diagnose {

struct RunProfile {
  explicit RunProfile(model::RunRecording recorded);

  [[nodiscard]] bool has_gap(model::View view) const;

  model::RunRecording run;  // its Recordings have been moved into `driver` and `pytorch`
  Profile driver;
  std::deque<Profile> pytorch;  // in the order of run.pytorch
};

struct PytorchAnalysis {
  const model::PytorchProcess* process;
  const Profile* profile;
  Analysis analysis;
  Reading<std::uint64_t> peak_allocated_bytes;

  // "Rank 1", or "PID 4711"
  [[nodiscard]] std::string title() const;
};

// Who held the memory at the peak. The parts add up to the total; an unknown part counts as zero.
struct PeakLedger {
  std::uint64_t tensors_bytes = 0;
  std::uint64_t pytorch_cache_bytes = 0;
  std::uint64_t pytorch_undivided_bytes = 0;  // tensors and cache, where PyTorch's view is missing
  std::uint64_t other_requests_bytes = 0;
  Reading<std::uint64_t> context_and_rest_bytes{};
  std::uint64_t total_bytes = 0;
};

struct GpuAnalysis {
  int place = 0;
  const model::RunGpu* gpu = nullptr;
  std::optional<Analysis> driver{};
  // Sorted: the process that ran out of memory first leads, or else the one with the highest peak.
  std::vector<PytorchAnalysis> pytorch{};
  std::optional<PeakLedger> ledger{};
};

GpuAnalysis analyze(const RunProfile& profile, int place, Resolution resolution = {});

// Describes PyTorch's tensors if they were recorded, and otherwise what the job asked of the driver.
std::optional<Footprint> footprint_of(const std::string& title, const RunProfile& profile, const GpuAnalysis& analysis);

struct GpuFindings {
  Finding out_of_memory;
  std::optional<Finding> leak{};
  std::optional<Finding> jax_preallocation{};
  std::optional<Finding> peak{};  // only with --max-peak
};

GpuFindings judge_gpu(const RunProfile& profile, const GpuAnalysis& analysis, std::optional<std::uint64_t> max_peak);

}  // namespace gpuinfo::job::diagnose
