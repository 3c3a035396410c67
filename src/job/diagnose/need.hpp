#pragma once

#include "core/check.hpp"
#include "job/diagnose/analysis.hpp"

// The smallest card on which a run would have fitted.
namespace gpuinfo::job::diagnose {

struct GpuAnalysis;
struct RunProfile;

struct Need {
  enum class Basis : std::uint8_t { measured, replayed, estimated, at_most, at_least };

  std::uint64_t bytes = 0;
  Basis basis = Basis::measured;
  std::string caveat{};           // why it is not exact; it completes "…, since"
  std::uint64_t least_bytes = 0;  // what the job certainly needs
  bool has_run_out = false;
  std::uint64_t context_bytes = 0;
  std::optional<std::uint64_t> expandable_bytes{};  // with PyTorch's expandable segments, if the job ran without them
  double pool_share = 1;                            // of a card that the job's arrays can have; JAX's pool has a limit
};

std::string_view name_of(Need::Basis basis);

// "12.3 GiB", "about 12.3 GiB" or "at least 12.3 GiB"
std::string describe(const Need& need);

Reading<Need> need_of(const RunProfile& profile, const GpuAnalysis& analysis);

// Of a file from PyTorch, RMM or JAX, which knows of nothing outside its pool.
Need need_of(const model::DeviceRecording& device, const Analysis& analysis);

// Whether the job would have fitted on another card.
Finding judge_other_card(const Reading<Need>& need, std::uint64_t card_bytes);

}  // namespace gpuinfo::job::diagnose
