#include "diagnostics/bench/bench.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "cli/commands.hpp"
#include "cli/progress.hpp"
#include "cli/views/bench.hpp"
#include "cli/views/node.hpp"
#include "cli/views/peer.hpp"
#include "core/checks/peer.hpp"
#include "core/text.hpp"

namespace gpuinfo::cli {
namespace {

struct BenchSettings {
  bench::Options options;
  std::vector<std::string> chosen;
  std::vector<bench::Requirement> requirements;
  bool list = false;
};

std::vector<std::string> benchmark_choices() {
  std::vector<std::string> names;
  for (const auto& each : bench::benchmarks()) {
    for (const auto name : {each.group, each.name.substr(0, each.name.find('.')), each.name}) {
      if (std::ranges::find(names, name) == names.end()) names.emplace_back(name);
    }
  }
  return names;
}

Option requirement(const std::string& option, std::string help, std::vector<bench::Requirement>& requirements) {
  const auto add = [&requirements, option](std::string_view text) {
    const auto parts = split(text, '=');
    if (parts.size() != 2)
      throw UsageError{fmt::format("\"{}\" is not NAME=VALUE.", text), "", "Write it as memory.read=3000GB/s."};
    const auto choices = benchmark_choices();
    for (const auto& name : bench::expand_name(choices[choose(parts[0], choices)])) {
      const auto quantity = bench::benchmark_named(name).quantity;
      if ((quantity == bench::Quantity::seconds) != (option == "--max")) {
        throw UsageError{
            fmt::format("{} takes {}.", name, option == "--max" ? "--min" : "--max, since a lower latency is better")};
      }
      requirements.push_back({name, quantity == bench::Quantity::seconds ? parse_duration(parts[1]).count()
                                    : quantity == bench::Quantity::flops ? parse_flops(parts[1])
                                                                         : parse_rate(parts[1])});
    }
  };
  return {option, "NAME=VALUE", std::move(help), add, Takes::text, {}, true};
}

bench::Options options_of(const BenchSettings& settings) {
  auto options = settings.options;
  for (const auto& name : settings.chosen)
    std::ranges::copy(bench::expand_name(name), std::back_inserter(options.names));
  for (const auto& required : settings.requirements) {
    if (!options.wants(required.name)) options.names.push_back(required.name);
  }
  return options;
}

load::NodeRun<bench::Result> measure_with_progress(const bench::Options& options, peer::Result& peers,
                                                   const Invocation& invocation) {
  ProgressDisplay progress{invocation};
  const process::ProcessMutex transfer_mutex;
  const auto work = [&](const load::TargetGpu& target, const load::Publish<bench::Result>& publish) {
    bench::run_benchmarks(target, options, transfer_mutex, publish);
  };
  load::LoadPolicy policy;
  if (options.wants("peer.copy")) policy.group = peer::group_load({true, options.size_bytes}, peers);
  return load::run_load<bench::Result>(
      invocation.scope, load::find_targets(invocation.scope), work, policy,
      progress_of<bench::Result>(progress, [](const bench::Result& result) { return result.running; }));
}

void run_bench(const BenchSettings& settings, const Invocation& invocation, Report& report) {
  if (settings.list) {
    list_benchmarks(report);
    return;
  }
  const auto options = options_of(settings);
  peer::Result peers;
  const auto run = measure_with_progress(options, peers, invocation);
  bool measured = false;
  bool judged = false;
  add_runs(report, run, {}, [&](DeviceReport& device, const load::GpuRun<bench::Result>& each) {
    const auto result = each.result.value_or(bench::Result{});
    device.body = benchmark_fields(result);
    append(device.checks, bench::judge(result, settings.requirements, each.gpu.id));
    measured = measured || !result.figures.empty() || !result.left_out.empty() || !result.lacking.empty();
    judged = judged || std::ranges::any_of(result.figures, &bench::Figure::has_norm);
  });

  const bool all_ran = std::ranges::none_of(run.gpus, [](const auto& each) { return each.gpu.problem.has_value(); });
  if (run.group.members.empty() && all_ran && !measured && settings.requirements.empty())
    throw UnavailableError{"Nothing was measured.",
                           "Copies between GPUs need two whole GPUs. MIG instances do not count."};
  const bool peers_were_named = options.wants("peer.copy") && !(options.names.empty() && settings.requirements.empty());
  if (!run.group.members.empty() || peers_were_named) {
    report.body.append(peer_fields(peers, run.group.members));
    const auto peer_checks = peer::judge(peers, run.group);
    append(report.checks, peer_checks);
    append(report.checks, bench::check_peer_requirements(peers, settings.requirements));
    judged = judged || std::ranges::any_of(peer_checks, [](const Check& each) {
               return each.id == checks::bench_peer_rate && each.status == CheckStatus::pass;
             });
  }

  const auto gpus = format_count(run.gpus.size(), "GPU");
  report.success =
      !settings.requirements.empty() ? fmt::format("Every --min and --max requirement is met on {}.", gpus)
      : judged
          ? fmt::format("No figure is abnormal on {}.", gpus)
          : fmt::format("The data was verified on {}. These figures have no norm. Their speed was not judged.", gpus);
}

}  // namespace

Command bench_command() {
  auto settings = std::make_shared<BenchSettings>();
  return {"bench",
          "Measure bandwidth, latency and compute, and say if they are normal",
          "Runs five groups of benchmarks: memory, transfer, peer, latency and compute. All data is verified, and a "
          "figure that has a physical limit is judged against this card's own. GB/s are decimal. Bandwidth within the "
          "GPU counts bytes read plus bytes written.",
          {some_of("name", "NAME", "The groups or benchmarks to run (default: all). --list shows their names",
                   settings->chosen, benchmark_choices()),
           gpu_memory(
               value("--size", "SIZE", "The size of each buffer", settings->options.size_bytes, parse_positive_size)),
           flag("--sweep", "Also measure each bandwidth at smaller buffer sizes, in powers of two, and draw the curve",
                settings->options.sweep),
           requirement("--min", "Fail unless the named rate is at least VALUE", settings->requirements),
           requirement("--max", "Fail unless the named latency is at most VALUE", settings->requirements),
           flag("--list", "List the benchmarks", settings->list)},
          {{"bench memory transfer", "Measure only memory and host transfer bandwidth"},
           {"bench memory.read --sweep", "See how the caches affect bandwidth"},
           {"bench -q --min memory.copy=2800GB/s", "Fail a CI job if copies are too slow"}},
          with_settings(settings, run_bench)};
}

}  // namespace gpuinfo::cli
