#include "compare/compare.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "cli/commands.hpp"
#include "cli/invocation.hpp"
#include "cli/views/compare.hpp"
#include "cli/views/compare_pictures.hpp"
#include "core/checks/compare.hpp"
#include "core/text.hpp"

namespace gpuinfo::cli {
namespace {

static_assert(compare::newest_known_schema == report::schema_version);

struct CompareSettings {
  std::vector<std::string> files;
  double tolerance = 0.05;
};

Check check_skipped(const std::vector<std::string>& files) {
  constexpr std::ptrdiff_t most_named = 10;
  const auto named = std::min(std::ssize(files), most_named);
  return {
      checks::compare_skipped_files, CheckStatus::skip,
      fmt::format("Left out {} whose name does not end in .json or .jsonl: {}{}.", format_count(files.size(), "file"),
                  join({files.begin(), files.begin() + named}, ", "), named < std::ssize(files) ? " and others" : ""),
      "To read such a file, name it on the command line."};
}

void run_compare(const CompareSettings& settings, const Invocation& invocation, Report& report) {
  const auto [reports, stray, skipped_files] = compare::read_reports(settings.files);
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
  report.body.add_data("skipped_files", List{{skipped_files.begin(), skipped_files.end()}});
  if (!skipped_files.empty()) report.checks.push_back(check_skipped(skipped_files));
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
