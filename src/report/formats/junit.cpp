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

struct TestCase {
  std::string name;
  Finding finding;
};

std::vector<TestCase> cases_of(const std::vector<Check>& checks) {
  std::vector<TestCase> cases;
  cases.reserve(checks.size());
  for (const auto& check : checks)
    cases.push_back({std::string{check.id.text()}, {check.status, check.message, check.remedy}});
  return cases;
}

// The run as a whole is a test case too. Otherwise a run cut short by an error or a signal could show only passes.
TestCase whole_run(const Report& report) {
  const bool cut_short = report.error || report.signal;
  return {"gpuinfo." + report.command,
          {cut_short ? CheckStatus::incomplete : CheckStatus::pass,
           cut_short ? report.verdict() : "The command ran to its end.", report.error ? report.error->remedy : ""}};
}

}  // namespace

std::string render_junit(const Report& report, bool fail_on_warning) {
  Counts total;
  const auto suite = [&](const std::string& title, const std::vector<TestCase>& tests) {
    const auto name = escaped(fmt::format("gpuinfo.{}.{}", report.command, title));
    Counts counts;
    std::map<std::string_view, int> times_seen;
    std::string cases;
    for (const auto& [test_name, check] : tests) {
      const auto element = element_for(check.status, fail_on_warning);
      for (auto* each : {&counts, &total}) {
        ++each->tests;
        ++each->by_element[element];
      }
      const int nth = ++times_seen[test_name];  // CI systems merge cases of the same name
      cases += fmt::format("    <testcase classname=\"{}\" name=\"{}{}\">\n", name, escaped(test_name),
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

  auto node_cases = cases_of(report.checks);
  node_cases.push_back(whole_run(report));
  auto suites = suite("node", node_cases);
  for (const auto& device : report.devices) {
    if (!device.checks.empty()) suites += suite(device.title(), cases_of(device.checks));
  }
  return fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"gpuinfo {}\" {}>\n{}</testsuites>\n",
      report.command, total.attributes(), suites);
}

}  // namespace gpuinfo::report
