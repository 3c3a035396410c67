#pragma once

#include <optional>
#include <string>
#include <vector>

#include "diagnostics/check/options.hpp"
#include "diagnostics/doctor/doctor.hpp"
#include "diagnostics/peer/peer.hpp"
#include "diagnostics/stream_test/stream_test.hpp"
#include "node/kernel_log/kernel_log.hpp"

// `check` first collects all its evidence, and then judges that evidence without reading the machine again.
namespace gpuinfo::check {

// All that one GPU's worker finds, in one context.
struct LoadResult {
  std::string stage{};
  std::optional<Check> launch{};
  std::optional<memtest::Result> memory{};
  std::optional<burn::Result> burn{};
  std::optional<stream_test::Result> streams{};
  std::optional<bench::Result> benchmarks{};
};

struct GpuEvidence {
  node::Gpu before;
  std::vector<load::GpuRun<LoadResult>> runs{};  // the load on the GPU, or those on its MIG instances
  bool spared = false;                           // --require-idle kept the load off the GPU or one of its instances
  std::optional<node::Gpu> after{};              // the counters, read again once every load has ended
};

struct Evidence {
  node::Versions versions{};
  std::optional<Problem> nvml_problem{};
  std::optional<Problem> failure{};  // the error that ended the collection; earlier evidence still counts
  std::vector<GpuEvidence> gpus{};
  std::optional<health::GpuCounts> counts{};  // none if only some GPUs were selected
  std::optional<doctor::Facts> stack{};
  Reading<node::KernelLog> kernel_log{};
  std::size_t listed_count = 0;  // of whole GPUs, selected or not
  bool may_lack_others = false;  // a container or a batch job may hide other GPUs
  Reading<Seconds> uptime{};
  Seconds load_time{};
  load::GroupOutcome peer_group{};
  peer::Result peers{};
};

// Throws only UsageError.
Evidence collect(const node::Scope& scope, const Options& options, const load::Observer<LoadResult>& observer = {});

}  // namespace gpuinfo::check
