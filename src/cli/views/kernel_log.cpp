#include "cli/views/kernel_log.hpp"

#include <array>
#include <cmath>
#include <ranges>

#include "cli/views/node.hpp"

namespace gpuinfo::cli {
namespace {

Reading<Seconds> in_milliseconds(const Reading<Seconds>& time) {
  return time.map([](Seconds exact) { return Seconds{std::round(exact.count() * 1000) / 1000}; });
}

// A key that does not apply to the event is left out.
Record event_row(const health::JudgedEvent& judged, const std::vector<node::Gpu>& gpus) {
  const auto& event = judged.event;
  constexpr std::array kinds{"xid", "sxid", "fell_off_bus", "init_failed", "unsupported_gpu", "reset_required"};
  Record row;
  row.add_data("time", event.unix_time.map(report::utc_text))
      .add("age_seconds", "Age", in_milliseconds(event.age))
      .add_data("kind", kinds.at(static_cast<std::size_t>(event.kind)));
  if (event.number != 0) row.add_data(event.kind == node::LogEventKind::xid ? "xid" : "sxid", event.number);
  if (event.address) row.add("pci_address", "PCI address", event.address->text());
  if (judged.gpu) row.add_data("device", index_of(gpus.at(*judged.gpu)));
  if (event.fatal) row.add_data("fatal", *event.fatal);
  if (event.caused_by_xid) row.add_data("caused_by_xid", *event.caused_by_xid);
  if (event.recovery_action) row.add_data("recovery_action", *event.recovery_action);
  if (event.count > 1) row.add("count", "Times", event.count);
  row.add("status", "Status", report::name_of(judged.status)).add("meaning", "Event", judged.meaning).shortenable();
  if (!judged.since.empty()) row.add_data("mitigation", judged.since);
  return row.add_data("fault_of", name_of(judged.culprit))
      .add_data("action", name_of(judged.action))
      .add_data("line", event.line);
}

// JSON has the events in their order. People see only some, so they get the worst first, and among those the latest.
Table worst_first(const std::vector<health::JudgedEvent>& events, const std::vector<node::Gpu>& gpus) {
  constexpr std::size_t most_rows = 500;
  Table table{.shown_rows = 20};
  for (const auto status : {CheckStatus::fail, CheckStatus::incomplete, CheckStatus::warn, CheckStatus::pass}) {
    for (const auto& each : std::views::reverse(events)) {
      if (each.status == status && table.rows.size() < most_rows) table.rows.push_back(event_row(each, gpus));
    }
  }
  return table;
}

}  // namespace

void add_kernel_log(Record& body, const Reading<health::JudgedLog>& log, const std::vector<node::Gpu>& gpus) {
  if (!log) {
    body.add_data("kernel_log", log.unknown());
    return;
  }
  Table events;
  std::uint64_t event_count = 0;
  for (const auto& each : log->events) {
    events.rows.push_back(event_row(each, gpus));
    event_count += each.event.count;
  }
  body.add("kernel_log", "Kernel log",
           Record{}
               .add("source", "Source", log->file.value_or("/dev/kmsg"))
               .add("reach_seconds", "Period covered", in_milliseconds(log->reach))
               .add_data("covers_window", log->covers_window)
               .add("event_count", "Events", event_count)
               .add_data("events", std::move(events))
               .show(untitled, worst_first(log->events, gpus)))
      .shown_at(Detail::verbose);
}

}  // namespace gpuinfo::cli
