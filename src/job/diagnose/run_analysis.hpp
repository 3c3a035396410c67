#pragma once

#include <deque>

#include "job/diagnose/comparison.hpp"
#include "job/diagnose/crash.hpp"
#include "job/diagnose/need.hpp"
#include "job/model/run_recording.hpp"

// Puts the views of a job together, for one GPU at a time.
namespace gpuinfo::job::diagnose {

struct RunProfile {
  explicit RunProfile(model::RunRecording recorded);

  [[nodiscard]] bool has_gap(model::View view) const;

  model::RunRecording run;  // its Recordings have been moved into `driver` and `pools`
  Profile driver;
  std::deque<Profile> pools;  // in the order of run.pools
};

struct PoolAnalysis {
  const model::PoolRecording* recorded;
  const Profile* profile;
  Analysis analysis;
  Reading<std::uint64_t> peak_allocated_bytes;
  std::optional<std::uint64_t> limit_bytes{};

  // "Rank 1", or "PID 4711"
  [[nodiscard]] std::string title() const;
};

// Who held the memory at the peak. The parts add up to the total; an unknown part counts as zero.
struct PeakLedger {
  std::uint64_t tensors_bytes = 0;
  std::uint64_t pytorch_cache_bytes = 0;
  std::uint64_t pytorch_undivided_bytes = 0;  // tensors and cache, where PyTorch's view is missing
  std::uint64_t other_requests_bytes = 0;
  std::vector<model::PoolShare> other_pools{};  // these are a part of the other requests
  Reading<std::uint64_t> context_and_rest_bytes{};
  std::uint64_t total_bytes = 0;
};

struct GpuLeak {
  const Analysis* analysis;  // which has the growth
  const Profile* profile;
  const PoolAnalysis* pool;  // null at the driver
  Reading<Seconds> until_full;
};

struct GpuAnalysis {
  int place = 0;
  const model::RunGpu* gpu = nullptr;
  std::optional<std::uint64_t> card_bytes{};  // as the job saw it
  std::optional<Analysis> driver{};
  // Sorted: the pool that ran out of memory first leads, or else the one with the highest peak.
  std::vector<PoolAnalysis> pools{};
  std::optional<PeakLedger> ledger{};
  Reading<Need> need{};
  std::optional<CrashDiagnosis> crash{};

  // A request was refused, and the job did not go on.
  [[nodiscard]] bool has_run_out() const { return need && need->has_run_out; }

  // The fastest.
  [[nodiscard]] std::optional<GpuLeak> leak(const RunProfile& profile) const;
};

GpuAnalysis analyze(const RunProfile& profile, int place, Resolution resolution = {});

// Describes the leading pool's arrays if any were recorded, and otherwise what the job asked of the driver.
std::optional<Footprint> footprint_of(const std::string& title, const RunProfile& profile, const GpuAnalysis& analysis);

}  // namespace gpuinfo::job::diagnose
