#include "diagnostics/check/judge.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "core/checks/any_command.hpp"
#include "core/checks/health.hpp"
#include "core/checks/load.hpp"
#include "core/checks/others.hpp"
#include "core/text.hpp"

namespace gpuinfo::check {
namespace {

bool same_model(const node::Gpu& one, const node::Gpu& other) {
  return other.id.name && one.id.name.is(*other.id.name);
}

// The GPU as it was last read, with the most serious problem that any reading or load met.
node::Gpu latest_state(const GpuEvidence& record) {
  auto gpu = record.before;
  if (record.after && !record.after->problem) {
    gpu.memory = record.after->memory;
    gpu.details = record.after->details;
    gpu.health = record.after->health;
    gpu.health.inforom_valid = record.before.health.inforom_valid;  // too slow to read twice
  }
  if (record.after) gpu.problem = record.after->problem;
  for (const auto& run : record.runs) {
    const bool is_already_blamed = gpu.problem && gpu.problem->blames_gpu();
    if (!run.gpu.id.is_mig_instance && run.gpu.problem && (!is_already_blamed || run.gpu.problem->blames_gpu()))
      gpu.problem = run.gpu.problem;
  }
  return gpu;
}

// The peak temperature under load counts, even if the card had cooled by the second reading.
node::Gpu at_peak_temperature(node::Gpu gpu, const GpuEvidence& record) {
  auto& celsius = gpu.health.temperature_celsius;
  for (const auto& run : record.runs) {
    const auto peak = run.watch.conditions ? run.watch.conditions->telemetry.whole().celsius.peak() : Reading<double>{};
    if (peak && celsius && *peak > *celsius) celsius = peak;
  }
  return gpu;
}

// The PCIe replays during the load if there was one, and otherwise since boot.
Reading<health::Rise> replays_of(const GpuEvidence& record, const Evidence& evidence) {
  const auto& before = record.before.health.pcie_replays;
  if (record.after && !record.after->problem) {
    const auto& after = record.after->health.pcie_replays;
    if (const auto unknown = first_unknown(before, after)) return *unknown;
    return health::Rise{saturating_subtract(*after, *before), evidence.load_time};
  }
  if (const auto unknown = first_unknown(before, evidence.uptime)) return *unknown;
  return health::Rise{*before, *evidence.uptime};
}

health::LinkContext link_context_of(const GpuEvidence& record, const Evidence& evidence) {
  constexpr Seconds start_up = health::fabric_start_up;
  health::LinkContext context{
      .gpu_count = std::max(evidence.listed_count, evidence.gpus.size()),
      .driver_is_new = !evidence.uptime || *evidence.uptime < start_up ||
                       (evidence.kernel_log && health::driver_started_within(*evidence.kernel_log, start_up)),
      .before_load = record.before.health.nvlinks,
      .load_time = record.after && !record.after->problem ? std::optional{evidence.load_time} : std::nullopt,
      .uptime = evidence.uptime};
  for (const auto& other : evidence.gpus) {
    if (&other != &record) context.others.push_back(&other.before);
  }
  return context;
}

// Under MIG, only the instances list their processes.
Check check_busiest_part(const node::Gpu& gpu) {
  if (gpu.instances.empty()) return health::check_idle(gpu);
  std::vector<Check> checks(gpu.instances.size());
  std::ranges::transform(gpu.instances, checks.begin(), health::check_idle);
  return std::ranges::max(checks, {}, &Check::status);
}

Check check_idle_throughout(const GpuEvidence& record) {
  auto check = check_busiest_part(record.before);
  const auto met_a_job = [](const auto& run) { return run.watch.conditions && run.watch.conditions->beside_job; };
  if (check.status == CheckStatus::fail || std::ranges::none_of(record.runs, met_a_job)) return check;
  return {check.id, CheckStatus::fail, "A job started on the GPU during the check.",
          "See what runs there with gpuinfo memstat."};
}

std::vector<Check> judge_counters(const GpuEvidence& record, const node::Gpu& latest, const Evidence& evidence,
                                  const Options& options) {
  if (record.before.problem) return {};
  std::vector<Check> checks;

  if (options.require_idle) checks.push_back(check_idle_throughout(record));
  append(checks, health::check_counters(at_peak_temperature(latest, record), options.thresholds));
  checks.push_back(health::check_replays(replays_of(record, evidence), latest.details.link, options.thresholds));
  const auto links = link_context_of(record, evidence);
  checks.push_back(health::check_fabric(latest, links));
  checks.push_back(health::check_nvlinks(latest, links, options.thresholds));
  return checks;
}

template <class Part>
std::vector<const Part*> parts_of_twins(std::optional<Part> LoadResult::* part, const load::GpuRun<LoadResult>& run,
                                        const Evidence& evidence) {
  std::vector<const Part*> parts;
  for (const auto& record : evidence.gpus) {
    for (const auto& other : record.runs) {
      if (&other != &run && same_model(run.gpu, other.gpu) && other.result && *other.result.*part)
        parts.push_back(&*(*other.result.*part));
    }
  }
  return parts;
}

std::vector<Check> judge_load(const load::GpuRun<LoadResult>& run, const Evidence& evidence, const Options& options) {
  std::vector<Check> checks;
  if (const auto& result = run.result) {
    if (result->launch) checks.push_back(*result->launch);
    if (result->memory) append(checks, memtest::judge(*result->memory, run.gpu.id));
    if (result->burn) {
      append(checks, burn::judge(*result->burn, run.gpu.id));
      if (auto outlier = burn::check_against_siblings(*result->burn, parts_of_twins(&LoadResult::burn, run, evidence),
                                                      options.thresholds.sibling_gap))
        checks.push_back(*std::move(outlier));
    }
    if (result->streams) append(checks, result->streams->checks);
    if (result->benchmarks) {
      append(checks, bench::judge(*result->benchmarks, {}, run.gpu.id));
      if (auto outlier =
              bench::check_against_siblings(*result->benchmarks, parts_of_twins(&LoadResult::benchmarks, run, evidence),
                                            options.thresholds.sibling_gap))
        checks.push_back(*std::move(outlier));
    }
  }
  append(checks, run.watch.checks);
  return checks;
}

GpuVerdict begin_verdict(const node::Gpu& gpu) {
  GpuVerdict verdict{gpu};
  if (auto check = health::check_problem(gpu)) verdict.checks.push_back(*std::move(check));
  return verdict;
}

void add_gpu(std::size_t place, const Evidence& evidence, const health::LogContext& node, const Options& options,
             Verdict& verdict) {
  const auto& record = evidence.gpus[place];
  auto whole = begin_verdict(node.gpus[place]);
  // A GPU that fell off the bus answers nothing, but its Xid is still in the log.
  if (!whole.gpu.withheld) whole.checks.push_back(health::check_logged_xids(verdict.kernel_log, node, place));
  append(whole.checks, judge_counters(record, whole.gpu, evidence, options));
  if (record.spared)
    whole.checks.push_back(
        {checks::load_skipped, CheckStatus::skip,
         "The GPU or one of its MIG instances is not idle, so --require-idle kept the load off it."});
  whole.hidden = options.loads() && record.runs.empty() && !record.spared && whole.gpu.instances.empty() &&
                 !whole.gpu.problem && !verdict.error;
  if (whole.hidden)
    whole.checks.push_back(
        {checks::devices_visible, CheckStatus::skip, "The GPU is hidden from CUDA, so only its counters were read."});
  verdict.gpus.push_back(std::move(whole));

  for (const auto& run : record.runs) {
    if (run.gpu.id.is_mig_instance) verdict.gpus.push_back(begin_verdict(run.gpu));
    verdict.gpus.back().run = &run;
    append(verdict.gpus.back().checks, judge_load(run, evidence, options));
  }
}

void add_stack(const Evidence& evidence, Verdict& verdict) {
  verdict.error = evidence.failure;
  if (!evidence.stack) return;
  doctor::Trial trial{evidence.failure};
  for (const auto& record : evidence.gpus) {
    trial.gpus.push_back(record.before);
    for (const auto& run : record.runs) {
      trial.targets.push_back(run.gpu);
      trial.worked = trial.worked || (run.result && run.result->launch);
    }
  }
  auto [layers, error] = doctor::diagnose(*evidence.stack, trial);
  verdict.checks = std::move(layers);
  verdict.error = std::move(error);
  verdict.error_is_among_checks = true;
}

void add_node(const Evidence& evidence, const Options& options, Verdict& verdict) {
  const auto& error = verdict.error;
  if (options.expected_gpus && evidence.gpus.empty() && error && error->kind == ErrorKind::no_driver) {
    verdict.checks.push_back({checks::node_gpu_count, CheckStatus::fail,
                              "The expected GPUs cannot be counted. " + error->summary(), error->remedy});
  } else if (evidence.counts &&
             (!evidence.gpus.empty() || (options.expected_gpus && error && error->kind == ErrorKind::no_device))) {
    verdict.checks.push_back(health::check_gpu_count(*evidence.counts));
  }
  std::vector<node::Gpu> gpus;
  gpus.reserve(evidence.gpus.size());
  for (const auto& record : evidence.gpus) gpus.push_back(record.before);
  if (auto distinct = health::check_distinct(gpus)) verdict.checks.push_back(*std::move(distinct));
  append(verdict.checks, health::check_libraries(evidence.nvml_problem));
  if (!evidence.peer_group.members.empty()) append(verdict.checks, peer::judge(evidence.peers, evidence.peer_group));
}

void skip_as_asked(std::vector<Check>& checks, const Options& options) {
  for (auto& check : checks) {
    if (options.skips(check.id)) check = not_checked(check.id, {"--skip leaves it out"});
  }
}

// Whether the check says anything about the GPU's health. A skipped check does not, and neither does a kernel log
// without Xids or an idle GPU.
bool speaks_of_health(const Check& check) {
  if (check.status == CheckStatus::pass) return check.id != checks::health_xid && check.id != checks::health_idle;
  return check.status != CheckStatus::skip;
}

void conclude(GpuVerdict& gpu, const Options& options, bool command_failed) {
  skip_as_asked(gpu.checks, options);
  if (!options.loads() && !gpu.gpu.withheld && std::ranges::none_of(gpu.checks, speaks_of_health))
    gpu.checks.push_back({checks::run_finished, CheckStatus::incomplete, "None of the GPU's counters was judged.",
                          "Run again with -v to see why each check was skipped."});
  const bool launched = gpu.run != nullptr && gpu.run->result && gpu.run->result->launch;
  gpu.status = command_failed && !launched ? CheckStatus::incomplete : CheckStatus::skip;
  for (const auto& check : gpu.checks) gpu.status = std::max(gpu.status, check.status);
}

std::string summary_of(const Verdict& verdict, const Options& options) {
  const auto count = [&](CheckStatus status) {
    auto total = std::ranges::count(verdict.checks, status, &Check::status);
    for (const auto& gpu : verdict.gpus) total += std::ranges::count(gpu.checks, status, &Check::status);
    return static_cast<std::uint64_t>(total);
  };
  const auto gpus_where = [&](const auto& holds) {
    return static_cast<std::uint64_t>(std::ranges::count_if(verdict.gpus, holds));
  };
  const auto tested =
      gpus_where([&](const GpuVerdict& gpu) { return options.loads() ? gpu.run != nullptr : !gpu.gpu.withheld; });
  const auto skipped = count(CheckStatus::skip);

  auto text = fmt::format("{} passed on {} at level {}", format_count(count(CheckStatus::pass), "check"),
                          format_count(tested, "GPU"), name_of(options.level));
  for (const char* lead = " without "; const auto stage : options.skipped_stages())
    text.append(std::exchange(lead, " or ")).append(stage.text());
  text += fmt::format(", and {} {} skipped.", skipped, skipped == 1 ? "was" : "were");
  if (const auto hidden = gpus_where(&GpuVerdict::hidden); hidden > 0)
    text += fmt::format(" Of {} hidden from CUDA, only the counters were read.", format_count(hidden, "more GPU"));
  return text;
}

}  // namespace

Verdict judge(const Evidence& evidence, const Options& options) {
  Verdict verdict;
  add_stack(evidence, verdict);
  health::LogContext node{
      {}, options.log_window(), evidence.counts.has_value(), evidence.may_lack_others, !options.since};
  if (evidence.counts && evidence.counts->on_bus) {
    for (const auto& gpu : *evidence.counts->on_bus) {
      if (!gpu.driver.empty() && gpu.driver != "nvidia") node.of_other_drivers.insert(gpu.address);
    }
  }
  for (const auto& record : evidence.gpus) node.gpus.push_back(latest_state(record));
  verdict.kernel_log =
      evidence.kernel_log.map([&](const node::KernelLog& log) { return health::judge_log(log, node); });
  for (std::size_t place = 0; place < evidence.gpus.size(); ++place) add_gpu(place, evidence, node, options, verdict);
  verdict.checks.push_back(health::check_node_log(verdict.kernel_log, node));
  add_node(evidence, options, verdict);

  skip_as_asked(verdict.checks, options);
  for (const auto stage : options.skipped_stages())
    verdict.checks.push_back(
        {stage, CheckStatus::skip, fmt::format("The {} stage was not run: --skip leaves it out.", stage.text())});
  for (auto& gpu : verdict.gpus) conclude(gpu, options, verdict.error.has_value());
  verdict.summary = summary_of(verdict, options);
  return verdict;
}

}  // namespace gpuinfo::check
