#include "cli/views/burn.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "cli/commands.hpp"
#include "cli/progress.hpp"
#include "cli/views/node.hpp"
#include "core/checks/burn.hpp"
#include "health/rules.hpp"

namespace gpuinfo::cli {
namespace {

constexpr Seconds usual_burn{30};

struct BurnSettings {
  burn::Options burn;
  std::vector<std::string> units;
  std::optional<Seconds> duration;
  std::optional<std::uint64_t> seed;
  std::optional<double> stop_celsius;
  bool list = false;
  bool self_test = false;
};

std::vector<std::string> unit_names() {
  std::vector<std::string> names;
  for (const auto& kind : burn::unit_kinds()) names.emplace_back(kind.name);
  return names;
}

void self_test_units(const burn::Options& options, const Invocation& invocation, Report& report) {
  using Checks = std::vector<Check>;
  const auto run = load::run_load<Checks>(invocation.scope, load::find_targets(invocation.scope),
                                          [&](const load::TargetGpu& target, const load::Publish<Checks>& publish) {
                                            publish(burn::run_self_test(target, options));
                                          });
  report.success =
      "Every planted fault was found and traced to its SM. This tests the burn itself, and is no verdict on the GPU.";
  add_runs(report, run, {}, [&](DeviceReport& device, const load::GpuRun<Checks>& each) {
    device.body.add_data("self_test", Record{}.add_data("seed", format_hex(options.seed)));
    if (each.result) append(device.checks, *each.result);
  });
}

load::NodeRun<burn::Result> burn_with_progress(const burn::Options& options, const load::LoadPolicy& policy,
                                               const Invocation& invocation) {
  ProgressDisplay progress{invocation};
  const auto work = [&](const load::TargetGpu& target, const load::Publish<burn::Result>& publish) {
    burn::burn(target, options, publish);
  };
  return load::run_load<burn::Result>(invocation.scope, load::find_targets(invocation.scope), work, policy,
                                      progress_of<burn::Result>(progress, burn_progress_text));
}

std::vector<const burn::Result*> burns_of_twins(const load::GpuRun<burn::Result>& own,
                                                const load::NodeRun<burn::Result>& run) {
  std::vector<const burn::Result*> twins;
  for (const auto& other : run.gpus) {
    if (&other != &own && other.result && other.gpu.id.name && own.gpu.id.name.is(*other.gpu.id.name))
      twins.push_back(&*other.result);
  }
  return twins;
}

void run_burn(const BurnSettings& settings, const Invocation& invocation, Report& report) {
  if (settings.list) {
    list_units(report);
    return;
  }
  auto options = settings.burn;
  options.seed = settings.seed.value_or(random_seed());
  options.duration = settings.duration.value_or(usual_burn);
  for (const auto& kind : burn::unit_kinds()) {
    if (std::ranges::count(settings.units, kind.name) > 0) options.units.push_back(kind.unit);
  }
  if (settings.self_test) {
    if (settings.duration || settings.stop_celsius || options.injected > 0)
      throw UsageError{"--self-test has a short, fixed plan of its own.",
                       "It takes no --duration, --inject or --max-temperature."};
    self_test_units(options, invocation, report);
    return;
  }

  const auto run = burn_with_progress(options, {settings.stop_celsius}, invocation);
  const bool in_brief = run.gpus.size() > 1;
  report.only_findings = in_brief && !invocation.verbose;
  add_runs(report, run, {.has_charts = false}, [&](DeviceReport& device, const load::GpuRun<burn::Result>& each) {
    if (!each.result) return;
    const auto& result = *each.result;
    if (in_brief) report.overview.rows.push_back(burn_summary_row(each.gpu, result));
    device.body.add("burn", untitled, burn_fields(result))
        .shown_at(summary_if(!in_brief || result.findings.error_count > 0));
    append(device.checks, burn::judge(result, each.gpu.id));
    if (auto earlier = health::check_earlier_faults(checks::burn_earlier_faults, each.watch.conditions->before))
      device.checks.push_back(*std::move(earlier));
    if (auto outlier =
            burn::check_against_siblings(result, burns_of_twins(each, run), health::Thresholds{}.sibling_gap))
      device.checks.push_back(*std::move(outlier));
  });
  report.success = fmt::format("No wrong result in {} on {}.", format_duration(options.duration),
                               format_count(run.gpus.size(), "GPU"));
}

}  // namespace

Command burn_command() {
  auto settings = std::make_shared<BurnSettings>();
  return {
      "burn",
      "Stress the GPUs at full power, and name any SM that miscomputes",
      "Holds all visible GPUs at their power limit with tensor core work, with and without memory traffic, and runs "
      "every other execution unit at the highest clock. Every result is checked: all SMs get the same work, their "
      "results are compared bit for bit, and the host checks the majority's result.",
      {value("--duration", "DURATION", "How long to burn (default 30s)", settings->duration, parse_duration),
       some_of("--units", "NAME", "Stress only these execution units", settings->units, unit_names()),
       value("--seed", "SEED", "Repeat an earlier run's data", settings->seed, parse_seed),
       count("--max-temperature", "Stop at N degrees Celsius (default: the GPU's slowdown temperature)",
             settings->stop_celsius, 1, 150),
       flag("--no-wgmma", "On Hopper, use mma.sync instead of wgmma, as on other GPUs", settings->burn.without_wgmma),
       count("--inject",
             "Corrupt N intermediate values on the GPU on purpose. The burn must then report them, and fail",
             settings->burn.injected, 0, 1000),
       flag("--self-test",
            "Test the burn itself: plant bit flips in every unit of this GPU, and check that each is detected",
            settings->self_test),
       flag("--list", "List the execution units", settings->list)},
      {{"burn", "Does this GPU sustain its speed, with correct results?"},
       {"burn --duration 2h -o burn.json", "Burn in a new node"},
       {"burn --duration 1s --inject 3", "See what a failure looks like"}},
      with_settings(settings, run_burn)};
}

}  // namespace gpuinfo::cli
