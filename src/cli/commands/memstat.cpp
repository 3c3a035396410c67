#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "cli/commands.hpp"
#include "cli/invocation.hpp"
#include "cli/views/node.hpp"
#include "cli/views/readings.hpp"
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
};

Record process_identity(const node::HostProcess& process) {
  return Record{}.add("pid", "PID", process.pid).add("name", "", process.name).add("user", "User", process.user);
}

Record& add_command(Record& row, const node::HostProcess& process) {
  const auto fallback = process.name ? *process.name : fmt::format("({})", process.name.reason());
  return row.add("command", "Command", process.command).shown_as(process.command.value_or(fallback)).shortenable();
}

Record& add_course(Record& row, const Reading<node::ProcessCourse>& course) {
  const auto rate = course.and_then(&node::ProcessCourse::growth_bytes_per_second);
  row.add("peak_bytes", "Peak", course.map(&node::ProcessCourse::peak_bytes))
      .add("growth_bytes", "Growth", course.map(&node::ProcessCourse::growth_bytes))
      .add("growth_bytes_per_second", "Rate", rate);
  if (rate)
    row.shown_as(
        fmt::format("{}{}/s", *rate < 0 ? "-" : "", format_bytes(static_cast<std::uint64_t>(std::abs(*rate)))));
  return row;
}

Table closing_summary(const node::ProcessHistory& history) {
  Table table{.when_empty = "None", .shown_rows = 20};
  for (const auto& course : history.all()) {
    auto row = Record{}.add("gpu", "GPU", course.gpu).append(process_identity(course.host));
    add_course(row, course)
        .add("last_used_bytes", "", course.last_bytes)
        .add("last_seen_seconds", "", course.last_seen)
        .add("ended", "Ended", course.has_ended)
        .shown_as(course.has_ended ? "after " + format_duration(course.last_seen) : "-");
    table.rows.push_back(add_command(row, course.host));
  }
  return table;
}

Reading<Table> process_table(const node::Gpu& gpu, const node::ProcessHistory* history) {
  if (!gpu.processes) return gpu.processes.unknown();
  Table table{.identified_by = {"pid", "name"}, .when_empty = "No process uses this GPU."};
  for (const auto& process : *gpu.processes) {
    List kinds{.separator = "+"};
    for (const auto& [is, kind] :
         {std::pair{process.compute, "compute"}, {process.graphics, "graphics"}, {process.mps, "mps"}}) {
      if (is) kinds.values.emplace_back(kind);
    }
    auto row =
        process_identity(process.host).add("kinds", "Type", kinds).add("used_bytes", "Memory", process.used_bytes);
    if (history != nullptr) add_course(row, history->of(gpu, process));
    table.rows.push_back(add_command(row, process.host));
  }
  return table;
}

Table ledger_table(const node::MemoryUse& memory, const node::Ledger& ledger) {
  Table table;
  const auto add = [&](std::string_view part, const Reading<std::uint64_t>& bytes) {
    auto& row = table.rows.emplace_back()
                    .add("", "Memory", part)
                    .add("bytes", "Size", bytes)
                    .add("", "Share", bytes ? "" : bytes.reason());
    if (bytes) row.with_meter(ratio(*bytes, memory.total_bytes.value_or(0)), 20);
  };
  add("Reserved", memory.reserved_bytes);
  add("Processes", ledger.process_bytes);
  add(memory.shared_with_host ? "Host and other" : "Unattributed", ledger.unattributed_bytes);
  add("Free", memory.free_bytes);
  table.rows.push_back(Record{}
                           .add("", "Memory", memory.shared_with_host ? "Total, shared" : "Total")
                           .add("bytes", "Size", memory.total_bytes));
  return table;
}

// The compact view of several GPUs, made to fit a screen: a row for each GPU, and one table of all processes.
struct Summary {
  Table ledgers;
  Table processes{.when_empty = "No process uses these GPUs."};

  void add(const node::Gpu& gpu, const Reading<Table>& own_processes) {
    const auto& memory = gpu.memory;
    const auto ledger = node::ledger_of(gpu);
    ledgers.rows.push_back(overview_row(gpu)
                               .add("bytes", "Total", memory.total_bytes)
                               .add("bytes", "Reserved", memory.reserved_bytes)
                               .add("bytes", "Processes", ledger.process_bytes)
                               .add("bytes", "Unattributed", ledger.unattributed_bytes)
                               .add("bytes", "Free", memory.free_bytes)
                               .add("", "In use", memory.free_bytes && memory.total_bytes ? "" : "-"));
    if (memory.free_bytes && memory.total_bytes)
      ledgers.rows.back().with_meter(1 - ratio(*memory.free_bytes, *memory.total_bytes), 12);
    if (own_processes) {
      for (const auto& row : own_processes->rows) processes.rows.push_back(overview_row(gpu).append(row));
    } else {
      processes.when_empty = fmt::format("Processes are not listed: {}.", own_processes.reason());
    }
  }
};

Record account_of(const node::Gpu& gpu, const Reading<Table>& processes) {
  const auto ledger = node::ledger_of(gpu);
  Record account;
  account.add("memory", "",
              memory_fields(gpu.memory)
                  .add("process_bytes", "", ledger.process_bytes)
                  .add("unattributed_bytes", "", ledger.unattributed_bytes));
  account.add("", untitled, ledger_table(gpu.memory, ledger));
  if (processes) {
    account.add("processes", untitled, *processes);
  } else {
    account.add("processes", "Processes", processes.unknown());
  }
  Table holders;
  for (const auto& holder : gpu.holders) {
    auto row = process_identity(holder);
    holders.rows.push_back(add_command(row, holder));
  }
  return account.add("device_file_holders", "Other processes with the device file open", holders);
}

void add_round(const MemstatSettings& settings, const node::Node& node, const Invocation& invocation,
               const node::ProcessHistory* history, Report& report) {
  const auto& scope = invocation.scope;
  const bool verbose = invocation.verbose;
  add_node(report, node);
  const bool in_brief =
      !verbose && node.gpus.size() > 1 && node::all_with_instances(node.gpus).size() == node.gpus.size();
  Summary summary;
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
        device.body.add("", each->id.uuid.value_or({"MIG instance"}).text, account);
      }
      append(device.checks, checks);
    }
    device.body.add("mig_instances", "", instances);
  }
  report.overview = summary.ledgers;
  if (in_brief) report.body.add("", untitled, summary.processes);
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
    add_round(settings, node::survey(invocation.scope, {.memory = true, .processes = true}), invocation, nullptr,
              report);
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
    const auto& node = watch.next_round();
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
  return {"memstat",
          "Account for each GPU's memory, process by process",
          "Shows where each GPU's memory went: total = reserved + processes + unattributed + free. If much of the "
          "memory belongs to no listed process, it names the likely cause. It creates no CUDA context, so it does not "
          "change what it measures.",
          {gpu_memory(value("--require-free", "SIZE",
                            "Fail unless each GPU has this much memory free: a size, or a percentage of its total",
                            settings->required_free, parse_size_or_share)),
           value("--watch", "INTERVAL", "Repeat at this interval, and show each process's peak and growth",
                 settings->watch_interval, parse_duration),
           count("--count", "End the watch after N rounds", settings->rounds, 1,
                 std::numeric_limits<std::uint64_t>::max())},
          {{"memstat --watch 2s", "Watch for a leak"},
           {"memstat -q --require-free 70GiB -d 0", "Gate a script on free memory"}},
          with_settings(settings, run_memstat)};
}

}  // namespace gpuinfo::cli
