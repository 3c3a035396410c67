#include "report/formats/junit.hpp"

#include <map>

#include <fmt/format.h>

#include "core/text.hpp"
#include "report/formats/markup.hpp"

namespace gpuinfo::report {
namespace {

struct Counts {
  std::map<std::string_view, int> by_element;
  int tests = 0;

  std::string attributes() {
    return fmt::format(R"(tests="{}" failures="{}" errors="{}" skipped="{}")", tests, by_element["failure"],
                       by_element["error"], by_element["skipped"]);
  }
};

std::string_view element_for(CheckStatus status, bool fail_on_warning) {
  switch (status) {
    case CheckStatus::skip: return "skipped";
    case CheckStatus::fail: return "failure";
    case CheckStatus::incomplete: return "error";
    case CheckStatus::warn: return fail_on_warning ? "failure" : "";
    case CheckStatus::pass: break;
  }
  return "";
}

// The run as a whole is a test case too. Otherwise a run cut short by an error or a signal could show only passes.
Check whole_run(const Report& report) {
  const bool cut_short = report.error || report.signal;
  return {"gpuinfo." + report.command, cut_short ? CheckStatus::incomplete : CheckStatus::pass,
          cut_short ? report.verdict() : "The command ran to its end.", report.error ? report.error->remedy : ""};
}

}  // namespace

std::string render_junit(const Report& report, bool fail_on_warning) {
  Counts total;
  const auto suite = [&](const std::string& title, const std::vector<Check>& checks) {
    const auto name = escaped(fmt::format("gpuinfo.{}.{}", report.command, title));
    Counts counts;
    std::map<std::string_view, int> times_seen;
    std::string cases;
    for (const auto& check : checks) {
      const auto element = element_for(check.status, fail_on_warning);
      for (auto* each : {&counts, &total}) {
        ++each->tests;
        ++each->by_element[element];
      }
      const int nth = ++times_seen[check.id.text()];  // CI systems merge cases of the same name
      cases += fmt::format("    <testcase classname=\"{}\" name=\"{}{}\">\n", name, escaped(check.id.text()),
                           nth == 1 ? "" : fmt::format(" ({})", nth));
      if (!element.empty())
        cases += fmt::format("      <{0} message=\"{1}\">{2}</{0}>\n", element, escaped(check.message),
                             escaped(check.remedy));
      cases += fmt::format("      <system-out>{}: {}</system-out>\n    </testcase>\n", name_of(check.status),
                           escaped(check.message));
    }
    return fmt::format("  <testsuite name=\"{}\" hostname=\"{}\" timestamp=\"{}\" {}>\n{}  </testsuite>\n", name,
                       escaped(report.host), report.time.substr(0, 19), counts.attributes(), cases);
  };

  auto node_checks = report.checks;
  node_checks.push_back(whole_run(report));
  auto suites = suite("node", node_checks);
  for (const auto& device : report.devices) {
    if (!device.checks.empty()) suites += suite(device.title(), device.checks);
  }
  return fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"gpuinfo {}\" {}>\n{}</testsuites>\n",
      report.command, total.attributes(), suites);
}

}  // namespace gpuinfo::report
