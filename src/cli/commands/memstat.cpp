#include "cli/views/memstat.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "cli/commands.hpp"
#include "cli/invocation.hpp"
#include "cli/views/node.hpp"
#include "node/ledger.hpp"
#include "node/sampling/memory_watch.hpp"
#include "node/sampling/process_history.hpp"
#include "process/signals.hpp"

namespace gpuinfo::cli {
namespace {

struct MemstatSettings {
  std::optional<SizeOrShare> required_free;
  std::optional<Seconds> watch_interval;
  std::optional<std::uint64_t> rounds;
  bool full_commands = false;
};

node::Node with_commands_as_asked(node::Node node, const MemstatSettings& settings) {
  if (!settings.full_commands) return node;
  for (auto* gpu : all_with_instances(node.gpus)) {
    for (auto& holder : gpu->holders) holder.command = holder.full_command;
    if (!gpu->processes) continue;
    for (auto& process : *gpu->processes) process.host.command = process.host.full_command;
  }
  return node;
}

void add_round(const MemstatSettings& settings, const node::Node& node, const Invocation& invocation,
               const node::ProcessHistory* history, Report& report) {
  const auto& scope = invocation.scope;
  const bool verbose = invocation.verbose;
  add_node(report, node);
  const bool in_brief =
      !verbose && node.gpus.size() > 1 && node::all_with_instances(node.gpus).size() == node.gpus.size();
  MemstatSummary summary;
  for (const auto& gpu : node.gpus) {
    const auto processes = process_table(gpu, history);
    if (in_brief) summary.add(gpu, processes);
    auto& device = add_device(report, gpu);
    device.body.append(account_of(gpu, processes), summary_if(!in_brief));
    Table instances{.identified_by = {"uuid"}};
    for (const auto* each : node::with_instances(gpu)) {
      auto checks = node::check_ledger(*each, scope.host.in_own_pid_namespace());
      if (settings.required_free && each->instances.empty() && !each->withheld)
        checks.push_back(node::check_free_memory(each->memory, *settings.required_free));
      if (each != &gpu) {
        for (auto& check : checks)
          check.message = fmt::format("{}: {}", each->id.uuid.value_or({"MIG"}).text, check.message);
        const auto account = account_of(*each, process_table(*each, history));
        instances.rows.push_back(instance_identity(*each).append(account));
        device.body.show(each->id.uuid.value_or({"MIG instance"}).text, account);
      }
      append(device.checks, checks);
    }
    device.body.add_data("mig_instances", instances);
  }
  report.overview = summary.ledgers;
  if (in_brief) report.body.show(untitled, summary.processes);
  note_that_nothing_was_tested(report);
  if (!settings.required_free) return;
  report.only_looked = false;
  auto least_free = std::numeric_limits<std::uint64_t>::max();
  for (const auto* gpu : node::all_with_instances(node.gpus)) {
    if (gpu->instances.empty() && !gpu->withheld) least_free = std::min(least_free, gpu->memory.free_bytes.value_or(0));
  }
  report.success = fmt::format("Enough memory is free: at least {} on each GPU.", format_bytes(least_free));
}

void run_memstat(const MemstatSettings& settings, const Invocation& invocation, Report& report) {
  if (!settings.watch_interval) {
    if (settings.rounds) throw UsageError{"--count needs --watch."};
    add_round(settings,
              with_commands_as_asked(node::survey(invocation.scope, {.memory = true, .processes = true}), settings),
              invocation, nullptr, report);
    return;
  }
  invocation.begin_rounds();
  node::MemoryWatch watch{invocation.scope};
  node::ProcessHistory history;
  const Stopwatch since_start;
  for (std::uint64_t round = 1; !interrupting_signal(); ++round) {
    const Stopwatch since_round_began;
    report = Report{report.command};
    report.banner =
        fmt::format("{} at {}, every {}", report.host, report.time, format_duration(*settings.watch_interval));
    const auto node = with_commands_as_asked(watch.next_round(), settings);
    history.add_round(node, since_start.elapsed());
    add_round(settings, node, invocation, &history, report);
    if (round == settings.rounds || interrupting_signal()) break;
    if (process::reap_workers() > 4 * report.devices.size())
      throw StoppedError{"The watch was stopped early.",
                         "Each round leaves another of gpuinfo's worker processes stuck in the driver."};
    invocation.show_round(report);
    sleep_unless_interrupted(*settings.watch_interval - since_round_began.elapsed());
  }
  report.body.add("watched_processes", "All processes seen during the watch", closing_summary(history));
}

}  // namespace

Command memstat_command() {
  auto settings = std::make_shared<MemstatSettings>();
  return {
      "memstat",
      "Account for each GPU's memory, process by process",
      "Shows where each GPU's memory went: total = reserved + processes + unattributed + free. If much of the "
      "memory belongs to no listed process, it names the likely cause. It creates no CUDA context, so it does not "
      "change what it measures.",
      {gpu_memory(value("--require-free", "SIZE",
                        "Fail unless each GPU has this much memory free: a size, or a percentage of its total",
                        settings->required_free, parse_size_or_share)),
       value("--watch", "INTERVAL", "Repeat at this interval, and show each process's peak and growth",
             settings->watch_interval, parse_duration),
       count("--count", "End the watch after N rounds", settings->rounds, 1, std::numeric_limits<std::uint64_t>::max()),
       flag("--full-commands",
            "Show whole command lines, not only each program and its script. Likely secrets are masked",
            settings->full_commands)},
      {{"memstat --watch 2s", "Watch for a leak"},
       {"memstat -q --require-free 70GiB -d 0", "Gate a script on free memory"}},
      with_settings(settings, run_memstat)};
}

}  // namespace gpuinfo::cli
