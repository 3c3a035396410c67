#include "cli/views/compare.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "cli/views/compare_pictures.hpp"
#include "report/formats/text_layout.hpp"

namespace gpuinfo::cli {
namespace {

Record& add_metric(Record& row, const std::string& metric) {
  return row.add("metric", "Figure", metric).shown_as(without_unit(metric)).shortenable();
}

Record& add_amount(Record& row, std::string_view key, std::string_view label, const std::string& metric,
                   const Reading<double>& amount) {
  return row.add(key, label, amount).shown_as(amount ? report::format_in_unit(*amount, report::unit_of(metric)) : "-");
}

Table run_table(const compare::Runs& runs) {
  Table table{.shown_rows = 20};
  for (const auto* run : runs) {
    table.rows.push_back(Record{}
                             .add("time", "Time", run->time)
                             .add("host", "Host", run->host)
                             .add("command", "Command", run->command)
                             .add("status", "Status", run->status));
  }
  return table;
}

}  // namespace

void add_changes(Report& report, const compare::Runs& runs, const compare::Changes& changes) {
  const bool is_series = runs.size() > 2;
  Table figures{.identified_by = {"gpu", "metric"}};
  for (const auto& change : changes.figures) {
    auto& row = add_metric(figures.rows.emplace_back().add("gpu", "GPU", change.gpu), change.metric);
    add_amount(add_amount(row, "before", "Before", change.metric, change.before), "after", "After", change.metric,
               change.after);
    const auto share = change.after.map([&](double after) { return (after / change.before) - 1; });
    row.add("change_ratio", "Change", share)
        .add("regressed", "Regressed", change.regressed)
        .shown_as(change.regressed ? "yes" : "");
    if (is_series) row.add_data("history", List{{change.history.begin(), change.history.end()}});
  }
  Table texts;
  for (const auto& [what, before, after] : changes.texts)
    texts.rows.push_back(
        Record{}.add("what", "What", what).add("before", "Before", before).add("after", "After", after));
  report.body.add_data("mode", is_series ? "series" : "runs")
      .add("runs", untitled, run_table(runs))
      .add("changes", "Figures", figures)
      .add("other_changes", "Other changes", texts);
  report.checks = changes.checks;
  const bool judged = std::ranges::count(report.checks, CheckStatus::pass, &Check::status) > 0;
  report.success = judged ? "Nothing regressed." : "No GPU is missing. The reports have no figure to compare.";
}

void add_fleet(Report& report, const compare::Fleet& fleet, std::size_t report_count, bool verbose) {
  const Table blank{.shown_rows = verbose ? std::numeric_limits<std::size_t>::max() : 20};
  auto troubled = blank;
  for (const auto* each : fleet.troubled) {
    troubled.rows.push_back(Record{}
                                .add("host", "Host", each->host)
                                .add("command", "Command", each->command)
                                .add_data("status", each->status)
                                .add("verdict", "Verdict", each->verdict)
                                .shortenable());
  }
  auto outliers = blank;
  for (const auto& each : fleet.outliers) {
    const auto& metric = *each.metric->name;
    auto& row = add_metric(outliers.rows.emplace_back()
                               .add("host", "Host", each.report->host)
                               .add("gpu", "GPU", label_of(*each.gpu))
                               .add_data("uuid", each.gpu->uuid)
                               .add_data("name", each.gpu->name),
                           metric);
    add_amount(add_amount(row, "value", "Value", metric, each.metric->value), "median", "Median", metric, each.median)
        .add("behind_ratio", "Behind", each.shortfall);
  }
  auto versions = blank;
  for (const auto& [host, what, version, usual] : fleet.odd_versions) {
    versions.rows.push_back(Record{}
                                .add("host", "Host", host)
                                .add("what", "What", what)
                                .shortenable()
                                .add("version", "Version", version)
                                .add("usual", "Usual", usual));
  }
  report.body.add_data("mode", "fleet")
      .add("report_count", "Reports", report_count)
      .add("host_count", "Hosts", fleet.host_count)
      .add("gpu_count", "GPUs", fleet.gpu_count)
      .add("failures", "Reports that did not pass", troubled)
      .add("outliers", "Outliers", outliers)
      .add("odd_versions", "Versions that differ from the rest", versions);
  report.checks = fleet.checks;
  const bool judged = std::ranges::count(report.checks, CheckStatus::skip, &Check::status) == 0;
  report.success = judged ? fmt::format("Nothing stands out among {}.", format_count(fleet.gpu_count, "GPU"))
                          : fmt::format("{} passed. No figure was compared.", format_count(report_count, "report"));
}

}  // namespace gpuinfo::cli
