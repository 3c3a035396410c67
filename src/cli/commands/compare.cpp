#include "compare/compare.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "cli/commands.hpp"
#include "cli/invocation.hpp"
#include "cli/views/compare_pictures.hpp"
#include "core/checks/compare.hpp"
#include "report/formats/text_layout.hpp"

namespace gpuinfo::cli {
namespace {

static_assert(compare::newest_known_schema == report::schema_version);

struct CompareSettings {
  std::vector<std::string> files;
  double tolerance = 0.05;
};

Record& add_metric(Record& row, const std::string& metric) {
  return row.add("metric", "Figure", metric).shown_as(without_unit(metric)).shortenable();
}

Record& add_amount(Record& row, std::string key, std::string label, const std::string& metric,
                   const Reading<double>& amount) {
  return row.add(std::move(key), std::move(label), amount)
      .shown_as(amount ? report::format_in_unit(*amount, report::unit_of(metric)) : "-");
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
    if (is_series) row.add("history", "", List{{change.history.begin(), change.history.end()}});
  }
  Table texts;
  for (const auto& [what, before, after] : changes.texts)
    texts.rows.push_back(
        Record{}.add("what", "What", what).add("before", "Before", before).add("after", "After", after));
  report.body.add("mode", "", is_series ? "series" : "runs")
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
                                .add("status", "", each->status)
                                .add("verdict", "Verdict", each->verdict)
                                .shortenable());
  }
  auto outliers = blank;
  for (const auto& each : fleet.outliers) {
    const auto& metric = *each.metric->name;
    auto& row = add_metric(outliers.rows.emplace_back()
                               .add("host", "Host", each.report->host)
                               .add("gpu", "GPU", label_of(*each.gpu))
                               .add("uuid", "", each.gpu->uuid)
                               .add("name", "", each.gpu->name),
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
  report.body.add("mode", "", "fleet")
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

void run_compare(const CompareSettings& settings, const Invocation& invocation, Report& report) {
  const auto [reports, stray] = compare::read_reports(settings.files);
  const auto groups = compare::group_runs(reports);
  const bool is_for_page = invocation.format() == Format::html;
  Record pictures;
  if (groups.size() == 1 && reports.size() > 1) {
    const auto changes = compare::compare_runs(groups.front(), settings.tolerance);
    add_changes(report, groups.front(), changes);
    if (is_for_page) pictures = pictures_of(groups.front(), changes);
  } else {
    const auto fleet = compare::compare_fleet(reports, groups, settings.tolerance);
    add_fleet(report, fleet, reports.size(), invocation.verbose);
    if (is_for_page) pictures = pictures_of(fleet);
  }
  if (is_for_page) report.body.append(sources_of(reports), Detail::page).append(pictures, Detail::page);
  if (stray.lines > 0) {
    report.checks.push_back({checks::compare_stray_text, stray.weight,
                             fmt::format("The input has {} outside any JSON report, such as: {}",
                                         format_count(stray.lines, "line"), stray.example),
                             "Check that every node wrote a report, and ran gpuinfo with --json."});
  }
}

}  // namespace

Command compare_command() {
  auto settings = std::make_shared<CompareSettings>();
  return {"compare",
          "Find what changed between runs, or the outliers in a fleet",
          "Compares saved JSON reports. A file may hold several. Given runs on the same GPUs, it orders them by time, "
          "shows what changed, and fails on a regression. Given reports from many nodes, it shows failures, outliers, "
          "and driver or VBIOS versions that differ from the rest.",
          {files("A file of reports, a directory of such files, or - for stdin", settings->files),
           value("--tolerance", "SHARE",
                 "How much worse a figure may be before it counts as a regression or an outlier (default 5%)",
                 settings->tolerance, parse_share)},
          {{"compare before.json after.json", "Did the new driver cost speed?"},
           {"compare nodes/*.json", "Which node differs from the rest?"}},
          with_settings(settings, run_compare)};
}

}  // namespace gpuinfo::cli
