#include "cli/views/burn.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "cli/views/conditions.hpp"
#include "cli/views/node.hpp"
#include "report/formats/text_layout.hpp"

namespace gpuinfo::cli {
namespace {

Record stretch_fields(const burn::Stretch& stretch) {
  return Record{}
      .add("flops", "Tensor rate", stretch.operations.per_second())
      .add("traffic_bytes_per_second", "Traffic", stretch.traffic.per_second())
      .add("power_watts", "Power", stretch.watts.mean())
      .add("sm_clock_hertz", "SM clock", stretch.sm_hertz.mean())
      .add("temperature_celsius", "Temp", stretch.celsius.peak());
}

Table unit_table(const burn::Result& result) {
  Table table{.identified_by = {"name"}};
  for (const auto& unit : result.units) {
    if (!unit.is_available) continue;
    const auto rate = unit.operations.per_second();
    auto& row = table.rows.emplace_back();
    row.add("name", "Unit", burn::name_of(unit.unit))
        .add("instruction", "Instruction", unit.instruction)
        .add("flops", "Rate", rate);
    if (rate) row.shown_as(format_compute_rate(*rate, burn::name_of(unit.unit)));
    row.add("sm_count", "SMs", unit.sm_count).add("error_count", "Errors", unit.error_count);
  }
  return table;
}

Table wrong_result_table(const burn::Findings& findings) {
  Table table{.shown_rows = 10};
  for (const auto& wrong : findings.errors) {
    constexpr std::array witnesses{"other_sms", "host", "no_majority", "memory"};
    table.rows.push_back(Record{}
                             .add("sm", "SM", wrong.sm)
                             .add("unit", "Unit", wrong.unit_name())
                             .add("expected", "Expected", format_hex(wrong.expected))
                             .add("actual", "Actual", format_hex(wrong.actual))
                             .add_data("bits", format_hex(wrong.expected ^ wrong.actual))
                             .add_data("thread", wrong.thread)
                             .add("wrong_count", "Times", wrong.count)
                             .add_data("witness", witnesses.at(static_cast<std::size_t>(wrong.witness)))
                             .add("injected", "Injected", wrong.is_injected)
                             .shown_if(findings.injected > 0));
  }
  return table;
}

void add_timeline(Record& fields, const burn::Timeline& timeline) {
  Table series;
  Table shown;
  const auto stride = divide_up(timeline.series.size(), 12);
  for (const auto& stretch : timeline.series) {
    const auto row = Record{}
                         .add("start_seconds", "At", stretch.start)
                         .add("phase", "Phase", name_of(stretch.phase))
                         .append(stretch_fields(stretch));
    if (series.rows.size() % stride == stride / 2) shown.rows.push_back(row);
    series.rows.push_back(row);
  }
  Table compared;
  for (const auto& [key, label, stretch] : {std::tuple{"first", "The first seconds", &timeline.first},
                                            {"last", "The last seconds", &timeline.last},
                                            {"with_traffic", "With memory traffic", &timeline.with_traffic}}) {
    fields.add_data(key, stretch_fields(*stretch));
    if (stretch->operations.per_second())
      compared.rows.push_back(Record{}.show("When", label).append(stretch_fields(*stretch)));
  }
  fields.add_data("series", series).show("Over time", shown).show("Under tensor core load", compared);
}

std::vector<picture::Span> phases_of(const burn::Result& result) {
  std::vector<picture::Span> phases;
  for (const auto& stretch : result.timeline.series) {
    if (!phases.empty() && phases.back().name == name_of(stretch.phase)) continue;
    if (!phases.empty()) phases.back().end = stretch.start.count();
    phases.push_back({std::string{name_of(stretch.phase)}, stretch.start.count(), result.elapsed.count()});
  }
  // In a long burn, one point of the series spans several phases, so the chart cannot mark them.
  constexpr std::size_t most_phases = 24;
  if (phases.size() > most_phases || result.elapsed > std::chrono::minutes{7}) phases.clear();
  return phases;
}

void add_pictures(Record& fields, const burn::Result& result) {
  using burn::Stretch;
  const auto add_chart = [&](const std::string& title, Unit unit, const auto& value_of,
                             std::optional<double> limit = {}) {
    picture::LineChart chart{.lines = {{title}}, .limit = limit, .phases = phases_of(result)};
    for (const auto& stretch : result.timeline.series) {
      chart.positions.push_back(stretch.start.count());
      chart.lines.front().values.push_back(value_of(stretch).value_or(picture::missing));
    }
    add_time_chart(fields, title, unit, std::move(chart));
  };
  const auto& limit = result.power.limit_watts;
  add_chart("Tensor rate", Unit::flops, [](const Stretch& each) { return each.operations.per_second(); });
  add_chart(
      "Power", Unit::watts, [](const Stretch& each) { return each.watts.mean(); },
      limit ? std::optional{*limit} : std::nullopt);
  add_chart("SM clock", Unit::hertz, [](const Stretch& each) { return each.sm_hertz.mean(); });
  add_chart("Temperature", Unit::celsius, [](const Stretch& each) { return each.celsius.peak(); });

  picture::SmGrid grid{.unreached_count =
                           static_cast<unsigned>(saturating_subtract(result.sm_count, result.sms.size()))};
  for (const auto& sm : result.sms) grid.sms.push_back({sm.sm, sm.error_count});
  fields.draw("Wrong results by SM", {grid}).shown_at(Detail::page);
}

}  // namespace

Record burn_fields(const burn::Result& result) {
  const auto& power = result.power;
  const bool held_load = !result.timeline.series.empty();
  Table sms;
  for (const auto& sm : result.sms)
    sms.rows.push_back(Record{}
                           .add_data("sm", sm.sm)
                           .add_data("error_count", sm.error_count)
                           .add_data("tensor_seconds", sm.tensor_time));
  Record fields;
  fields.add("seconds", "Duration", result.elapsed)
      .shown_if(held_load)
      .add("flops", "Tensor rate", result.leading_flops())
      .shown_if(held_load)
      .add("sustained_watts", "Sustained power", power.sustained_watts.mean())
      .shown_if(held_load)
      .add("power_limit_watts", "Power limit", power.limit_watts)
      .shown_if(held_load)
      .add("time_to_limit_seconds", "Time to 98% of power limit",
           power.time_to_limit ? Value{*power.time_to_limit} : Value{Unknown{"the limit was not reached"}})
      .shown_if(held_load)
      .shown_at(Detail::verbose)
      .add("traffic_bytes", "Memory used for traffic", result.traffic_bytes)
      .shown_if(held_load)
      .shown_at(Detail::verbose)
      .add("seed", "Seed", format_hex(result.options.seed))
      .add_data("sm_count", result.sm_count)
      .add("error_count", "Errors", result.findings.error_count)
      .add_data("injected", result.findings.injected)
      .add("errors", "Wrong results", wrong_result_table(result.findings))
      .add("units", untitled, unit_table(result))
      .add_data("sms", sms);
  add_timeline(fields, result.timeline);
  add_pictures(fields, result);
  return fields;
}

std::string burn_progress_text(const burn::Result& result) {
  const auto duration = result.options.duration;
  if (result.timeline.series.empty()) return "verifying each unit";
  const auto& series = result.timeline.series;
  const auto& now = series.size() > 1 && !series.back().watts.mean() ? series[series.size() - 2] : series.back();
  auto text =
      fmt::format("{} {:<13}", report::bar(std::min(result.elapsed / duration, 1.0), 12), name_of(result.phase));
  if (const auto watts = now.watts.mean()) text += fmt::format("  {:.0f} W", *watts);
  if (const auto celsius = now.celsius.peak()) text += fmt::format("  {:.0f} C", *celsius);
  return text + fmt::format("  {}  {} left", format_count(result.findings.error_count, "error"),
                            format_duration(std::max(duration - result.elapsed, Seconds{})));
}

void list_units(Report& report) {
  Table table;
  for (const auto& kind : burn::unit_kinds()) {
    table.rows.push_back(Record{}
                             .add("name", "Unit", kind.name)
                             .add("since", "Min CC", kind.since.major > 0 ? kind.since.text() : "any")
                             .add("does", "Workload", kind.does));
  }
  report.body.add("units", untitled, table);
}

Record burn_summary_row(const node::Gpu& gpu, const burn::Result& result) {
  return overview_row(gpu)
      .add("name", "Name", short_name_of(gpu))
      .shortenable()
      .add("flops", "Tensor rate", result.leading_flops())
      .add("sustained_watts", "Power", result.power.sustained_watts.mean())
      .add("temperature_celsius", "Temp", result.timeline.last.celsius.peak())
      .add("error_count", "Errors", result.findings.error_count);
}

}  // namespace gpuinfo::cli
