#include "cli/views/conditions.hpp"

#include <algorithm>
#include <cmath>

namespace gpuinfo::cli {
namespace {

Record fault_counter_fields(const node::Gpu& gpu) {
  return Record{}
      .add("corrected_ecc_count", "Corrected ECC errors", gpu.details.ecc.corrected)
      .add("uncorrected_ecc_count", "Uncorrected ECC errors", gpu.details.ecc.uncorrected)
      .add("remapped_row_count", "Remapped rows", gpu.health.rows.map(&node::RowRemapping::count))
      .add("retired_page_count", "Retired pages", gpu.health.retired_pages.map(&node::RetiredPages::count));
}

Reading<double> rounded(const Reading<double>& value) {
  return value.map([](double exact) { return std::round(exact * 10) / 10; });
}

// A sensor that never answered is left out of the rows. The sensor's summary gives the reason.
Table series_table(const node::Telemetry& telemetry) {
  Table table;
  for (const auto& interval : telemetry.series()) {
    auto& row = table.rows.emplace_back().add_data("start_seconds", std::round(interval.start.count() * 1000) / 1000);
    const auto add = [&](const char* key, node::SensorSummary node::Interval::* sensor,
                         Reading<double> (node::SensorSummary::*figure)() const) {
      if ((telemetry.whole().*sensor).peak()) row.add_data(key, rounded((interval.*sensor.*figure)()));
    };
    add("power_watts", &node::Interval::power_watts, &node::SensorSummary::mean);
    add("sm_hertz", &node::Interval::sm_hertz, &node::SensorSummary::mean);
    add("memory_hertz", &node::Interval::memory_hertz, &node::SensorSummary::mean);
    add("core_celsius", &node::Interval::celsius, &node::SensorSummary::peak);
    add("memory_celsius", &node::Interval::memory_celsius, &node::SensorSummary::peak);
    if (const auto names = interval.slowdowns.names()) row.add_data("slowdowns", List{{names->begin(), names->end()}});
  }
  return table;
}

Record condition_fields(const node::Conditions& conditions) {
  const auto& whole = conditions.telemetry.whole();
  Record fields;
  fields.add("peak_celsius", "Peak temperature", whole.celsius.peak())
      .add("peak_memory_celsius", "Peak memory temperature", whole.memory_celsius.peak())
      .shown_at(Detail::verbose)
      .add("mean_power_watts", "Mean power", rounded(whole.power_watts.mean()))
      .shown_at(Detail::verbose)
      .add("peak_power_watts", "Peak power", rounded(whole.power_watts.peak()))
      .add("min_sm_hertz", "Lowest SM clock", whole.sm_hertz.least())
      .shown_at(Detail::verbose)
      .add("mean_sm_hertz", "Mean SM clock", rounded(whole.sm_hertz.mean()))
      .shown_at(Detail::verbose)
      .add("peak_sm_hertz", "Peak SM clock", whole.sm_hertz.peak())
      .shown_at(Detail::verbose)
      .add("min_memory_hertz", "Lowest memory clock", whole.memory_hertz.least())
      .shown_at(Detail::verbose)
      .add("peak_memory_hertz", "Peak memory clock", whole.memory_hertz.peak())
      .shown_at(Detail::verbose);
  if (const auto names = whole.slowdowns.names()) {
    fields.add("slowdowns", "Throttle reasons", List{{names->begin(), names->end()}});
  } else {
    fields.add("slowdowns", "Throttle reasons", names.unknown());
  }
  Table xids{.identified_by = {"xid"}};
  for (const auto& [xid, count] : conditions.telemetry.xids().counts)
    xids.rows.push_back(Record{}.add("xid", "Xid", xid).add("event_count", "Times", count));
  return fields.add("beside_job", "Shared with a job", conditions.beside_job)
      .shown_if(conditions.beside_job)
      .add("sample_count", "Sensor samples", whole.samples)
      .shown_at(Detail::verbose)
      .add("xids", "Xids", xids)
      .add("before", "Error counters before the load", fault_counter_fields(conditions.before))
      .shown_at(Detail::verbose)
      .add("after", "Error counters after the load", fault_counter_fields(conditions.after))
      .shown_at(Detail::verbose)
      .add_data("series", series_table(conditions.telemetry));
}

void add_charts(Record& body, const node::Conditions& conditions) {
  const auto& series = conditions.telemetry.series();
  if (series.size() < 3) return;
  std::vector<double> times(series.size());
  std::ranges::transform(series, times.begin(), [](const node::Interval& each) { return each.start.count(); });
  const auto line = [&](const char* name, node::SensorSummary node::Interval::* sensor,
                        Reading<double> (node::SensorSummary::*figure)() const) {
    picture::Series drawn{name};
    for (const auto& interval : series) drawn.values.push_back((interval.*sensor.*figure)().value_or(picture::missing));
    return drawn;
  };
  const auto& limit = conditions.before.details.power.limit_watts;
  add_time_chart(body, "Power", Unit::watts,
                 {.positions = times,
                  .lines = {line("Power", &node::Interval::power_watts, &node::SensorSummary::mean)},
                  .limit = limit ? std::optional{*limit} : std::nullopt});
  add_time_chart(
      body, "SM clock", Unit::hertz,
      {.positions = times, .lines = {line("SM clock", &node::Interval::sm_hertz, &node::SensorSummary::mean)}});
  add_time_chart(body, "Temperature", Unit::celsius,
                 {.positions = times,
                  .lines = {line("Core", &node::Interval::celsius, &node::SensorSummary::peak),
                            line("Memory", &node::Interval::memory_celsius, &node::SensorSummary::peak)}});
}

}  // namespace

void add_time_chart(Record& body, const std::string& title, Unit unit, picture::LineChart chart) {
  std::erase_if(chart.lines, [](const picture::Series& line) {
    return std::ranges::all_of(line.values, [](double value) { return std::isnan(value); });
  });
  if (chart.lines.empty()) return;
  chart.x = {"Time", Unit::seconds};
  chart.y = {title, unit};
  body.draw(title, {std::move(chart)}).shown_at(Detail::page);
}

void add_conditions(Record& body, const load::Watch& watch, ConditionsShown shown) {
  if (!watch.conditions) return;
  const bool was_loaded = !watch.checks.empty();
  body.add("conditions", "Conditions under load", condition_fields(*watch.conditions))
      .shown_if(was_loaded)
      .shown_at(shown.detail);
  if (was_loaded && shown.has_charts) add_charts(body, *watch.conditions);
}

}  // namespace gpuinfo::cli
