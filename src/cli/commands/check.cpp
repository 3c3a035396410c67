#include "cli/views/check.hpp"

#include <algorithm>

#include "cli/commands.hpp"
#include "cli/progress.hpp"
#include "cli/views/burn.hpp"
#include "cli/views/doctor.hpp"
#include "cli/views/kernel_log.hpp"
#include "cli/views/memtest.hpp"
#include "cli/views/node.hpp"
#include "cli/views/peer.hpp"
#include "diagnostics/check/judge.hpp"

namespace gpuinfo::cli {
namespace {

using check::LoadResult;

std::string stage_text(const check::LoadResult& result) {
  if (result.stage == "memtest" && result.memory) return "memtest " + progress_text(*result.memory);
  if (result.stage == "burn" && result.burn) return "burn " + burn_progress_text(*result.burn);
  return result.stage == "bench" && result.benchmarks ? "bench " + result.benchmarks->running : result.stage;
}

check::Evidence collect_with_progress(const check::Options& options, const Invocation& invocation) {
  ProgressDisplay progress{invocation};
  return check::collect(invocation.scope, options, progress_of<check::LoadResult>(progress, stage_text));
}

void run_check(const check::Options& given, const Invocation& invocation, Report& report) {
  auto options = given;
  options.seed = random_seed();
  if (options.expected_gpus) invocation.scope.selection.require_all("--expect-gpus");
  report.success = "Nothing was checked.";  // so that whatever happens, the last line is the verdict
  report.only_findings = !invocation.verbose;
  report.body.add_data("level", name_of(options.level));

  const auto evidence = collect_with_progress(options, invocation);
  const auto verdict = judge(evidence, options);

  add_versions(report, evidence.versions);
  if (evidence.stack) report.body.add_data("stack", stack_fields(*evidence.stack));
  std::vector<node::Gpu> whole_gpus(evidence.gpus.size());
  std::ranges::transform(evidence.gpus, whole_gpus.begin(), &check::GpuEvidence::before);
  add_kernel_log(report.body, verdict.kernel_log, whole_gpus);
  if (!evidence.peer_group.members.empty())
    report.body.append(peer_fields(evidence.peers, evidence.peer_group.members),
                       summary_if(options.level == check::Level::full));
  for (const auto& gpu : verdict.gpus) {
    auto& device = add_identity(report, gpu.gpu);
    if (gpu.run != nullptr) device.body = load_fields(*gpu.run, options);
    if (!gpu.gpu.id.is_mig_instance) device.body.append(counter_fields(gpu.gpu));
    device.checks = gpu.checks;
    report.overview.rows.push_back(summary_row(gpu));
  }
  report.checks = verdict.checks;
  report.error = verdict.error;
  report.error_is_among_checks = verdict.error_is_among_checks;
  report.success = verdict.summary;
}

}  // namespace

Command check_command() {
  auto settings = std::make_shared<check::Options>();
  auto& options = *settings;
  auto& limits = options.thresholds;
  return {
      "check",
      "Give one verdict on a node: may a job run here?",
      "Checks the health of a node's GPUs. The passive level only reads counters and the kernel log, and is safe while "
      "jobs run. The quick level adds doctor's checks, a memory test, a check of each SM's results, stream checks, "
      "bandwidth and copies between GPUs. The full level adds a longer memory test, a 30-second burn and every "
      "benchmark. The last line gives the verdict and its reason.",
      {choice("--level", "LEVEL", "How thoroughly to check (default quick)", options.level, check::level_names()),
       count("--expect-gpus", "Fail unless the driver lists exactly N GPUs", settings->expected_gpus, 1, 1024),
       count("--expect-nvlinks", "Fail unless each GPU has at least N active NVLinks", limits.nvlinks, 0, 1024),
       flag("--require-idle", "Fail if a job is using a GPU, and do not load that GPU", options.require_idle),
       some_of("--skip", "ID", "Skip the check with this id, or a group of checks such as memtest", options.skipped,
               check::skippable_ids()),
       value("--since", "DURATION", "How far back to look in the kernel log (default 1h, or the whole of a saved log)",
             options.since, parse_duration),
       file("--kernel-log", "Read saved output of dmesg or journalctl -k instead of the live kernel log",
            options.kernel_log_file),
       count("--max-temperature",
             "Fail if a GPU is at N degrees Celsius or more, and stop any load that heats it that far", limits.celsius,
             1, 150),
       count("--max-retired-pages", "Fail at N retired pages (default 63)", limits.retired_pages, 1, 1'000'000),
       count("--max-remapped-rows", "Fail at N rows remapped for uncorrectable errors (default 512)",
             limits.uncorrectable_remaps, 1, 1'000'000),
       count("--max-replays",
             "Warn above N PCIe replays a minute (the default depends on the link's generation and width)",
             limits.replays_per_minute, 0, 1'000'000'000),
       value("--max-gap", "SHARE",
             "Warn if a GPU is this much slower than others of its model in the node (default 10%)", limits.sibling_gap,
             parse_share)},
      {{"check -q --expect-gpus 8", "Gate a node, with a one-line reason"},
       {"check --level passive --format prometheus -o gpuinfo.prom", "Export health metrics while jobs run"},
       {"check --level full --format junit -o gpus.xml", "An acceptance test for CI"}},
      with_settings(settings, run_check)};
}

}  // namespace gpuinfo::cli
