#include "diagnostics/health/node_check.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "core/signals.hpp"
#include "diagnostics/doctor/doctor.hpp"
#include "diagnostics/host/kernel_log.hpp"
#include "diagnostics/node/nvml_device.hpp"

namespace gpuinfo::health {
namespace {

// During the load if there was one, and otherwise since boot.
Reading<Rise> replays_of(const Gpu& before, const Gpu& after, const Evidence& evidence, const Host& host) {
  if (!before.health.pcie_replays || !after.health.pcie_replays)
    return (before.health.pcie_replays ? after : before).health.pcie_replays.unknown();
  if (evidence.after)
    return Rise{saturating_subtract(*after.health.pcie_replays, *before.health.pcie_replays), evidence.between};
  const auto uptime = host.uptime();
  if (!uptime) return Unknown{"the time since boot cannot be read"};
  return Rise{*before.health.pcie_replays, *uptime};
}

Reading<std::vector<unsigned>> xids_of(const Gpu& gpu, const Reading<std::vector<LoggedXid>>& logged) {
  if (!logged) return logged.unknown();
  if (!gpu.id.pci_address) return Unknown{"the GPU's PCI address is not known"};
  auto address = *gpu.id.pci_address;
  address.function = 0;
  std::vector<unsigned> xids;
  for (const auto& xid : *logged) {
    if (xid.gpu == address) xids.push_back(xid.number);
  }
  return xids;
}

// Under MIG, only the instances can say what runs.
Check busiest_part(const Gpu& gpu) {
  if (gpu.instances.empty()) return check_idle(gpu);
  std::vector<Check> checks(gpu.instances.size());
  std::ranges::transform(gpu.instances, checks.begin(), check_idle);
  return std::ranges::max(checks, {}, &Check::status);
}

}  // namespace

bool Options::skips(std::string_view id) const {
  return std::ranges::any_of(skipped,
                             [&](const std::string& each) { return id == each || id.starts_with(each + '.'); });
}

memtest::Options Options::memory_test() const {
  return {.run = {{level == Level::full ? memtest::Level::standard : memtest::Level::quick, {}, seed}}};
}

bench::Options Options::benchmarks() const {
  if (level == Level::full) return {};
  auto names = bench::expand_name("memory");
  names.insert(names.end(), {"host_to_device.pinned", "device_to_host.pinned"});
  return {names};
}

std::vector<std::string> skippable_ids() {
  return {"health",
          "health.ecc",
          "health.row_remapping",
          "health.retired_pages",
          "health.sram",
          "health.recovery",
          "health.slowdown",
          "health.temperature",
          "health.power_limit",
          "health.fabric",
          "health.nvlink",
          "health.xid",
          "health.idle",
          "pcie",
          "pcie.link",
          "pcie.replays",
          "node",
          "node.gpu_count",
          "node.distinct_gpus",
          "load",
          "load.ecc",
          "load.row_remapping",
          "load.slowdown",
          "load.xid",
          "memtest",
          "memtest.data",
          "memtest.shared_memory",
          "memtest.coverage",
          "stream",
          "stream.order",
          "stream.events",
          "stream.legacy",
          "stream.per_thread",
          "stream.callbacks",
          "stream.graph",
          "stream.pool_reuse",
          "stream.non_blocking",
          "stream.concurrent_kernels",
          "stream.priority",
          "stream.copy_overlap",
          "stream.both_directions",
          "stream.copy_data",
          "bench",
          "bench.memory",
          "bench.transfer",
          "bench.latency",
          "bench.compute",
          "bench.peer",
          "bench.outlier",
          "driver.nvml"};
}

void load_gpu(const Site& site, const Options& options, const Turnstile& turnstile,
              const Publish<LoadResult>& publish) {
  ConditionWatch watch{site.gpu};
  std::optional<XidListener> listener;
  LoadResult result{.xids = Unknown{"NVML cannot read this GPU"}};
  if (watch.device() != nullptr) listener.emplace(*watch.device());
  const auto publishing_to = [&]<class Part>(std::optional<Part>& part) -> Publish<Part> {
    return [&](const Part& now) {
      part = now;
      publish(result);
    };
  };
  const auto stage = [&](const char* name, const auto& run) {
    if (options.skips(name)) return;
    result.stage = name;
    run();
    device_pool().collect_garbage();
  };
  const auto finish = [&] {
    if (listener) result.xids = listener->take();
    watch.finish();
    result.conditions = watch.conditions();
    publish(result);
  };

  try {
    stage("doctor", [&] { publishing_to(result.launch)(doctor::try_launch(site)); });
    stage("memtest", [&] { memtest::test_memory(site, options.memory_test(), watch, publishing_to(result.memory)); });
    stage("stream",
          [&] { stream_test::test_streams(site, stream_test::Depth::checks_only, publishing_to(result.streams)); });
    stage("bench", [&] {
      bench::run_benchmarks(site, options.benchmarks(), watch, turnstile, publishing_to(result.benchmarks));
    });
  } catch (const Error&) {
    finish();
    throw;
  }
  finish();
}

Node read_counters(const Scope& scope, bool require_idle) {
  const Topics topics{.memory = true, .load = require_idle, .processes = require_idle, .health = true};
  auto node = survey(scope, topics);
  // The driver averages utilisation over up to a second.
  for (int tries = 0; require_idle && tries < 4 && std::ranges::any_of(node.gpus, is_settling); ++tries) {
    sleep_unless_interrupted(Seconds{0.4});
    node = survey(scope, topics);
  }
  return node;
}

std::optional<Node> read_counters_again(Scope scope, const Evidence& evidence) {
  scope.selection = {};
  for (const auto& gpu : evidence.before.gpus) {
    // One that has just hung would only hang again.
    const bool troubled =
        gpu.problem || std::ranges::any_of(evidence.load.gpus, [&](const GpuRun<LoadResult>& run) {
          return run.gpu.id.index == gpu.id.index && run.gpu.problem && run.gpu.problem->kind == ErrorKind::hang;
        });
    if (!troubled && gpu.id.index) scope.selection.add(std::to_string(number(*gpu.id.index)));
  }
  if (!scope.selection.was_given() || interrupting_signal()) return std::nullopt;
  try {
    return read_counters(scope, false);
  } catch (const Error& error) {
    auto unread = evidence.before;
    for (auto& gpu : unread.gpus)
      gpu.problem = {ErrorKind::stopped, "The counters could not be read after the load.", error.what()};
    return unread;
  }
}

Gpu latest_reading(const Gpu& gpu, const Evidence& evidence) {
  if (!evidence.after || gpu.problem) return gpu;
  const auto found =
      std::ranges::find_if(evidence.after->gpus, [&](const Gpu& each) { return each.id.index == gpu.id.index; });
  if (found == evidence.after->gpus.end()) return gpu;
  auto latest = found->problem ? gpu : *found;
  latest.problem = found->problem;
  return latest;
}

std::vector<std::vector<Check>> judge_counters(const Evidence& evidence, const Options& options, const Host& host) {
  const auto logged = read_logged_xids(host, options.xid_window);
  std::vector<std::vector<Check>> all;
  for (const auto& before : evidence.before.gpus) {
    auto& checks = all.emplace_back();
    const auto gpu = latest_reading(before, evidence);
    // The log speaks also of a GPU that no longer does.
    checks.push_back(check_xids("health.xid", xids_of(gpu, logged),
                                fmt::format("in the kernel log of the last {}", format_duration(options.xid_window))));
    if (before.problem) continue;
    if (options.require_idle) checks.push_back(busiest_part(before));
    append(checks, check_counters(gpu, options.thresholds));
    checks.push_back(check_replays(replays_of(before, gpu, evidence, host), gpu.details.link, options.thresholds));

    std::vector<const Gpu*> identical;
    for (const auto& other : evidence.before.gpus) {
      if (&other != &before && other.id.name && before.id.name.is(*other.id.name)) identical.push_back(&other);
    }
    checks.push_back(check_nvlinks(gpu, identical, options.thresholds));
  }
  return all;
}

std::vector<Check> judge_load(const GpuRun<LoadResult>& run, const Evidence& evidence, const Options& options) {
  if (!run.result) return {};
  const auto& result = *run.result;
  std::vector<Check> checks;
  if (result.launch) checks.push_back(*result.launch);
  if (result.memory) append(checks, memtest::judge(*result.memory, run.gpu.id));
  if (result.streams) append(checks, result.streams->checks);
  if (result.benchmarks) {
    append(checks, bench::judge(*result.benchmarks, {}));
    std::vector<const bench::Result*> identical;
    for (const auto& other : evidence.load.gpus) {
      const bool alike = &other != &run && other.gpu.id.name && run.gpu.id.name.is(*other.gpu.id.name);
      if (alike && other.result && other.result->benchmarks) identical.push_back(&*other.result->benchmarks);
    }
    if (auto outlier = check_against_peers(*result.benchmarks, identical, options.thresholds))
      checks.push_back(*std::move(outlier));
  }
  append(checks, check_conditions(result.conditions));
  checks.push_back(check_xids("load.xid", result.xids, "during the run"));
  return checks;
}

}  // namespace gpuinfo::health
