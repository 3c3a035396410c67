#pragma once

#include "core/check.hpp"
#include "job/diagnose/profile.hpp"
#include "job/model/run_recording.hpp"

// Why a job crashed on one GPU: what it was, whose fault, and which launch.
namespace gpuinfo::job::diagnose {

enum class CrashKind : std::uint8_t {
  illegal_address,
  overrun,
  use_after_free,
  stale_graph_pointer,
  failed_assert,
  misaligned_address,
  hardware,
  other,
};

enum class Blame : std::uint8_t { job, gpu, unknown };

std::string_view name_of(CrashKind kind);
std::string_view name_of(Blame blame);

struct RankedLaunch {
  std::string kernel;
  model::SiteId site = 0;
  bool is_graph = false;
};

struct CrashDiagnosis {
  model::Crash seen{};  // only its time, if the GPU failed and no call told the job
  CrashKind kind = CrashKind::other;
  Blame blame = Blame::unknown;
  std::optional<unsigned> hardware_xid{};
  model::GpuFaults faults{};
  std::vector<RankedLaunch> launches{};  // the likeliest first, and one for each line
  bool is_certain = false;

  // A stale pointer that raised no error may be to an argument that the kernel never uses.
  [[nodiscard]] bool is_only_suspected() const { return kind == CrashKind::stale_graph_pointer && seen.error == 0; }
  [[nodiscard]] std::optional<std::int64_t> offset_bytes() const;
};

// `driver` has the stacks.
std::optional<CrashDiagnosis> diagnose_crash(const model::RunRecording& run, const Profile& driver, int place);

}  // namespace gpuinfo::job::diagnose
