#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "core/check.hpp"
#include "load/target_gpu.hpp"
#include "load/targets.hpp"
#include "node/sampling/telemetry.hpp"
#include "process/worker.hpp"

// The one way to load a GPU, since nothing else hands out a context.
//
// For each GPU a sampler first reads the counters and starts to listen for Xids. Only then does the load begin, in a
// worker of its own. The parent stops the load if the card gets too hot or is lost. However the worker ends, even by a
// hang or a crash, the sampler outlives it and reads the counters again. The harness then judges the readings.
namespace gpuinfo::load {

// Sends a load's results so far to the parent.
class Publisher {
 public:
  enum class Message : std::uint8_t { result, context, job_seen, busy_members };

  explicit Publisher(const process::Channel& channel) : channel_{&channel} {}

  template <class Result>
  void operator()(const Result& result) const {
    channel_->send(Message::result, result);
  }

  // In a group load: says which members the next driver calls involve, so that the report can name them if a call fails
  // or hangs.
  void name_busy_members(const std::vector<std::size_t>& members) const {
    channel_->send(Message::busy_members, members);
  }

 private:
  const process::Channel* channel_;
};

// Work that uses several GPUs from one worker, such as peer copies. It runs after each GPU's own load, on the whole
// GPUs (not MIG instances) that had no problem, and only if there are at least two.
struct GroupLoad {
  std::function<void(const std::vector<const TargetGpu*>& members, const Publisher& publish)> work;
  process::Worker::Listener on_result;
};

struct GroupOutcome {
  std::vector<node::Gpu> members{};  // empty if fewer than two GPUs qualified
  std::optional<Problem> problem{};
  std::vector<std::size_t> busy_members{};  // indices of the members in use when the problem arose
};

struct LoadPolicy {
  std::optional<double> stop_celsius{};  // if not given, the card's own slowdown threshold
  bool runs_user_kernel = false;         // a crash may then be the kernel's own bug
  bool stops_for_a_job = false;
  std::optional<GroupLoad> group{};
};

// What the harness measured on one GPU during the load, and the load.* checks made from that.
struct Watch {
  std::optional<node::Conditions> conditions{};  // empty if the survey already ruled out a load
  std::vector<Check> checks{};
};

template <class Result>
struct GpuRun {
  node::Gpu gpu;                   // its problem is what ended the run early
  std::optional<Result> result{};  // the last that was published
  Watch watch{};
};

template <class Result>
struct NodeRun {
  node::Versions versions;
  std::vector<GpuRun<Result>> gpus;
  std::optional<Problem> nvml_problem{};
  GroupOutcome group{};
};

template <class Result>
using Publish = std::function<void(const Result&)>;

// Called in the parent with all results so far, whenever a worker publishes one.
template <class Result>
using Observer = std::function<void(const NodeRun<Result>&)>;

// The part of run_load that does not depend on the result's type.
struct UntypedLoad {
  std::function<void(const TargetGpu&, const Publisher&)> work;
  std::function<void(std::size_t target, std::string_view result)> on_result;
};
struct UntypedRun {
  std::vector<node::Gpu> gpus;
  std::vector<Watch> watches;
  GroupOutcome group;
};
UntypedRun run_untyped_load(const node::Scope& scope, const node::Node& targets, const UntypedLoad& load,
                            const LoadPolicy& policy);

// Runs the work on all targets at once. In its worker, the target is the current device.
template <class Result>
NodeRun<Result> run_load(const node::Scope& scope, const node::Node& targets,
                         const std::function<void(const TargetGpu&, const Publish<Result>&)>& work,
                         const LoadPolicy& policy = {}, const Observer<Result>& observer = {}) {
  NodeRun<Result> run{targets.versions, {}, targets.nvml_problem};
  for (const auto& gpu : targets.gpus) run.gpus.push_back({gpu});
  const auto on_result = [&](std::size_t target, std::string_view result) {
    run.gpus[target].result = process::wire::decode<Result>(result);
    if (observer) observer(run);
  };
  auto [gpus, watches, group] = run_untyped_load(scope, targets, {work, on_result}, policy);
  for (std::size_t i = 0; i < gpus.size(); ++i) {
    run.gpus[i].gpu = std::move(gpus[i]);
    run.gpus[i].watch = std::move(watches[i]);
  }
  run.group = std::move(group);
  return run;
}

template <class Result>
std::vector<node::Gpu> gpus_of(const std::vector<GpuRun<Result>>& runs) {
  std::vector<node::Gpu> gpus;
  gpus.reserve(runs.size());
  for (const auto& run : runs) gpus.push_back(run.gpu);
  return gpus;
}

}  // namespace gpuinfo::load
