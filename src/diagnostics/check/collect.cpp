#include <algorithm>

#include "core/checks/health.hpp"
#include "diagnostics/check/evidence.hpp"
#include "node/visibility.hpp"
#include "process/signals.hpp"

namespace gpuinfo::check {
namespace {

constexpr node::Topics counter_topics{.memory = true, .health = true};

// Runs in a worker.
void run_stages(const load::TargetGpu& target, const Options& options, const process::ProcessMutex& transfer_mutex,
                const load::Publish<LoadResult>& publish) {
  LoadResult result;
  const auto publishing_to = [&]<class Part>(std::optional<Part>& part) -> load::Publish<Part> {
    return [&](const Part& now) {
      part = now;
      publish(result);
    };
  };
  for (const auto& stage : stages()) {
    if (!options.runs(stage)) continue;
    result.stage = stage.name;
    switch (stage.work) {
      case Work::launch: publishing_to(result.launch)(doctor::try_launch(target)); break;
      case Work::memtest: memtest::test_memory(target, options.memory_test(), publishing_to(result.memory)); break;
      case Work::burn: burn::burn(target, options.burn(), publishing_to(result.burn)); break;
      case Work::streams:
        stream_test::test_streams(target, stream_test::Depth::checks_only, publishing_to(result.streams));
        break;
      case Work::benchmarks:
        bench::run_benchmarks(target, options.benchmarks(), transfer_mutex, publishing_to(result.benchmarks));
        break;
      case Work::peers: continue;  // the harness runs the peer copies afterwards, on all GPUs together
    }
    device_pool().collect_garbage();
  }
}

node::Node read_node(const node::Scope& scope, const Options& options) {
  auto topics = counter_topics;
  topics.load = topics.processes = options.require_idle;
  topics.inforom = options.loads() && !options.skips(checks::health_inforom);
  if (options.loads()) topics = load::with_load_topics(topics);
  auto node = node::survey(scope, topics);
  // The driver averages utilisation over up to a second, so a job that has just ended still shows in it.
  for (int tries = 0; options.require_idle && tries < 4 && std::ranges::any_of(node.gpus, health::is_settling);
       ++tries) {
    sleep_unless_interrupted(Seconds{0.4});
    node = node::survey(scope, topics);
  }
  return node;
}

GpuEvidence& record_of(const node::Gpu& gpu, Evidence& evidence) {
  return *std::ranges::find_if(evidence.gpus, [&](const GpuEvidence& each) {
    return gpu.id.index ? each.before.id.index == gpu.id.index : gpu.id.uuid && each.before.id.uuid.is(*gpu.id.uuid);
  });
}

void load_gpus(const node::Scope& scope, const Options& options, const node::Node& node,
               const load::Observer<LoadResult>& observer, Evidence& evidence) {
  auto targets = load::choose_targets(node, scope.selection);
  load::LoadPolicy policy{.stop_celsius = options.thresholds.celsius,
                          .stops_for_a_job = options.require_idle && !options.skips(checks::health_idle)};
  if (policy.stops_for_a_job) {
    std::erase_if(targets.gpus, [&](const node::Gpu& gpu) {
      const bool busy = !gpu.problem && health::check_idle(gpu).status > CheckStatus::warn;
      if (busy) record_of(gpu, evidence).spared = true;
      return busy;
    });
  }

  if (options.runs(stage_of(Work::peers)))
    policy.group = peer::group_load({.thorough = options.level == Level::full}, evidence.peers);
  const process::ProcessMutex transfer_mutex;
  const auto work = [&](const load::TargetGpu& target, const load::Publish<LoadResult>& publish) {
    run_stages(target, options, transfer_mutex, publish);
  };
  const Stopwatch stopwatch;
  auto run = load::run_load<LoadResult>(scope, targets, work, policy, observer);
  evidence.load_time = stopwatch.elapsed();
  evidence.peer_group = std::move(run.group);
  for (auto& each : run.gpus) record_of(each.gpu, evidence).runs.push_back(std::move(each));
}

void read_counters_again(node::Scope scope, Evidence& evidence) {
  scope.selection = {};
  std::vector<GpuEvidence*> readable;
  for (auto& gpu : evidence.gpus) {
    // Reading a GPU that has just hung would only hang again.
    const bool hung = std::ranges::any_of(
        gpu.runs, [](const auto& run) { return run.gpu.problem && run.gpu.problem->kind == ErrorKind::hang; });
    if (hung || gpu.before.problem || !gpu.before.id.index) continue;
    scope.selection.add(std::to_string(number(*gpu.before.id.index)));
    readable.push_back(&gpu);
  }
  if (readable.empty() || evidence.nvml_problem || interrupting_signal()) return;

  Problem unread{ErrorKind::stopped, "The counters could not be read after the load."};
  node::Node node;
  try {
    node = node::survey(scope, counter_topics);
    if (node.nvml_problem) throw_problem(*node.nvml_problem);
  } catch (const Error& error) {
    unread.why = error.what();
    node = {};
  }
  for (auto* gpu : readable) {
    const auto found =
        std::ranges::find_if(node.gpus, [&](const node::Gpu& each) { return each.id.index == gpu->before.id.index; });
    gpu->after = found != node.gpus.end() ? *found : node::Gpu{.id = gpu->before.id, .problem = unread};
  }
}

}  // namespace

Evidence collect(const node::Scope& scope, const Options& options, const load::Observer<LoadResult>& observer) {
  Evidence evidence;
  if (options.kernel_log_file) evidence.kernel_log = node::read_saved_kernel_log(*options.kernel_log_file);
  node::Node node;
  try {
    node = read_node(scope, options);
    evidence.versions = node.versions;
    evidence.nvml_problem = node.nvml_problem;
    for (const auto& gpu : node.gpus) evidence.gpus.push_back({gpu});
    if (options.loads()) load_gpus(scope, options, node, observer, evidence);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::usage) throw;
    evidence.failure = error.problem();
  }

  const bool loaded = std::ranges::any_of(evidence.gpus, [](const GpuEvidence& gpu) { return !gpu.runs.empty(); });
  if (evidence.failure ? evidence.failure->blames_stack() : loaded) evidence.stack = doctor::gather_facts(scope);
  if (scope.selection.is_all()) evidence.counts = health::count_gpus(node, scope.host, options.expected_gpus);
  const auto uptime = scope.host.uptime();
  evidence.uptime = uptime ? Reading{*uptime} : Unknown{"the time since boot cannot be read"};
  if (!options.kernel_log_file) evidence.kernel_log = node::read_kernel_log(scope.host);
  evidence.listed_count = node.listed_count;
  evidence.may_lack_others = scope.host.in_own_pid_namespace() || node::visibility_mask();
  if (loaded) read_counters_again(scope, evidence);
  return evidence;
}

}  // namespace gpuinfo::check
