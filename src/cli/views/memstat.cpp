#include "cli/views/memstat.hpp"

#include <cmath>

#include <fmt/format.h>

#include "cli/views/node.hpp"
#include "cli/views/readings.hpp"
#include "node/ledger.hpp"

namespace gpuinfo::cli {
namespace {

Record process_identity(const node::HostProcess& process) {
  return Record{}.add("pid", "PID", process.pid).add_data("name", process.name).add("user", "User", process.user);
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

Table ledger_table(const node::MemoryUse& memory, const node::Ledger& ledger) {
  Table table;
  const auto add = [&](std::string_view part, const Reading<std::uint64_t>& bytes) {
    auto& row = table.rows.emplace_back()
                    .show("Memory", part)
                    .add("bytes", "Size", bytes)
                    .show("Share", bytes ? "" : bytes.reason());
    if (bytes) row.with_meter(ratio(*bytes, memory.total_bytes.value_or(0)), 20);
  };
  add("Reserved", memory.reserved_bytes);
  add("Processes", ledger.process_bytes);
  add(memory.shared_with_host ? "Host and other" : "Unattributed", ledger.unattributed_bytes);
  add("Free", memory.free_bytes);
  table.rows.push_back(Record{}
                           .show("Memory", memory.shared_with_host ? "Total, shared" : "Total")
                           .add("bytes", "Size", memory.total_bytes));
  return table;
}

}  // namespace

Table closing_summary(const node::ProcessHistory& history) {
  Table table{.when_empty = "None", .shown_rows = 20};
  for (const auto& course : history.all()) {
    auto row = Record{}.add("gpu", "GPU", course.gpu).append(process_identity(course.host));
    add_course(row, course)
        .add_data("last_used_bytes", course.last_bytes)
        .add_data("last_seen_seconds", course.last_seen)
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

Record account_of(const node::Gpu& gpu, const Reading<Table>& processes) {
  const auto ledger = node::ledger_of(gpu);
  Record account;
  account.add_data("memory", memory_fields(gpu.memory)
                                 .add_data("process_bytes", ledger.process_bytes)
                                 .add_data("unattributed_bytes", ledger.unattributed_bytes));
  account.show(untitled, ledger_table(gpu.memory, ledger));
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

void MemstatSummary::add(const node::Gpu& gpu, const Reading<Table>& own_processes) {
  const auto& memory = gpu.memory;
  const auto ledger = node::ledger_of(gpu);
  ledgers.rows.push_back(overview_row(gpu)
                             .add("bytes", "Total", memory.total_bytes)
                             .add("bytes", "Reserved", memory.reserved_bytes)
                             .add("bytes", "Processes", ledger.process_bytes)
                             .add("bytes", "Unattributed", ledger.unattributed_bytes)
                             .add("bytes", "Free", memory.free_bytes)
                             .show("In use", memory.free_bytes && memory.total_bytes ? "" : "-"));
  if (memory.free_bytes && memory.total_bytes)
    ledgers.rows.back().with_meter(1 - ratio(*memory.free_bytes, *memory.total_bytes), 12);
  if (own_processes) {
    for (const auto& row : own_processes->rows) processes.rows.push_back(overview_row(gpu).append(row));
  } else {
    processes.when_empty = fmt::format("Processes are not listed: {}.", own_processes.reason());
  }
}

}  // namespace gpuinfo::cli
