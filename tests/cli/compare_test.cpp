#include "cli/simulated.hpp"

namespace testing {
namespace {

Json saved_report(const std::string& command) {
  return Json::parse(read_file("tests/data/reports/1/" + command + ".json"));
}

// A node of its own, with its copy rate scaled.
Json node_report(int number, double speed = 1) {
  auto report = saved_report("check");
  report["host"] = "node" + std::to_string(number);
  auto& gpu = report["devices"][0];
  gpu["uuid"] = "GPU-" + std::to_string(number);
  auto& rate = gpu["benchmarks"][2]["bytes_per_second"];
  rate = rate.get<double>() * speed;
  return report;
}

Outcome compare(const std::string& contents, const std::string& options = "") {
  const Folder folder;
  return run_gpuinfo("compare --json " + folder.write("reports.json", contents) + ' ' + options, {});
}

}  // namespace

TEST_CASE("a version 1 report of every command still opens", "[compare]") {
  int count = 0;
  for (const auto& entry : std::filesystem::directory_iterator{"tests/data/reports/1"}) {
    const auto run = compare(read_file(entry.path()));
    INFO(entry.path() << run.err);
    CHECK(run.exit_code == 0);
    CHECK(run.json().at("report_count") == 1);
    ++count;
  }
  CHECK(count == 12);
}

TEST_CASE("two runs regress only past the tolerance", "[compare]") {
  const auto before = node_report(1).dump();
  CHECK(compare(before + node_report(1, 0.96).dump()).exit_code == 0);
  CHECK(compare(before + node_report(1, 1.5).dump()).exit_code == 0);
  CHECK(compare(before + node_report(1, 0.94).dump(), "--tolerance 7%").exit_code == 0);
  const auto slower = compare(before + node_report(1, 0.94).dump());
  CHECK(slower.exit_code == 1);
  CHECK_THAT(slower.message("compare.regression"), has("memory.copy.bytes_per_second is 6% worse"));

  auto after = node_report(1);
  after["system"]["driver_version"] = "590.1";
  CHECK(compare(before + after.dump()).json().at("other_changes").at(0).at("after") == "590.1");
  after["devices"][0]["benchmarks"][0]["bytes_per_second"] = nullptr;
  CHECK(compare(before + after.dump()).exit_code == 4);
  after["devices"][0]["ecc"]["uncorrected_count"] = 1;
  CHECK(compare(before + after.dump()).exit_code == 1);
}

TEST_CASE("a fleet shows its failures, outliers and odd versions, however the reports were gathered", "[compare]") {
  std::vector<Json> reports(8);
  for (int i = 0; i < 8; ++i) reports.at(static_cast<std::size_t>(i)) = node_report(i, i == 5 ? 0.8 : 1 + (i * 0.002));
  reports[2]["system"]["driver_version"] = "535.1";
  reports[3]["status"] = "fail";
  reports[3]["verdict"] = "FAIL: \"}{";

  std::string joined;
  std::string windows = "\xef\xbb\xbf";
  std::string labelled;
  for (const auto& report : reports) {
    joined += report.dump();
    for (const auto& line : lines_of(report.dump(2))) windows += line + "\r\n";
  }
  std::vector<std::vector<std::string>> tasks(reports.size());
  std::ranges::transform(reports, tasks.begin(), [](const Json& report) { return lines_of(report.dump(2)); });
  for (std::size_t line = 0; line < tasks.front().size(); ++line) {
    for (std::size_t task = 0; task < tasks.size(); ++task)
      labelled += ' ' + std::to_string(task) + ": " + tasks[task].at(line) + '\n';
  }

  for (const auto& contents : {joined, windows, labelled, Json(reports).dump(2)}) {
    const auto run = compare(contents);
    const auto report = run.json();
    CHECK(run.exit_code == 1);
    CHECK(report.at("gpu_count") == 8);
    CHECK(report.at("failures").at(0).at("host") == "node3");
    REQUIRE(report.at("outliers").size() == 1);
    CHECK(report.at("outliers").at(0).at("host") == "node5");
    CHECK(report.at("odd_versions").at(0).at("host") == "node2");
    CHECK(run.status("compare.stray_text") == "absent");
  }
  CHECK(compare(joined + "\nsrun: error: node9: task 9: Killed\n").status("compare.stray_text") == "warn");
}

TEST_CASE("a damaged, foreign or newer file is named with the cause", "[compare]") {
  const auto good = node_report(1).dump(2);
  auto newer = node_report(1);
  newer["schema_version"] = 2;
  const std::map<std::string, std::string> causes{{good.substr(0, 900), "cut short"},
                                                  {good + "\n{\"a\": }", "not valid JSON"},
                                                  {R"({"name": "x"})", "no report of gpuinfo's"},
                                                  {newer.dump(), "schema version 2"},
                                                  {"", "empty"},
                                                  {"GPU 0: fine\n", "--json"},
                                                  {"<?xml", "XML"},
                                                  {"\xff\xfe{", "UTF-16"},
                                                  {"{\"a\":" + std::string(5000, '[') + "}", "nested"}};
  for (const auto& [contents, cause] : causes) {
    const auto run = compare(contents);
    CHECK(run.exit_code == 2);
    CHECK_THAT(run.err, has("reports.json"));
    CHECK_THAT(run.err, has(cause));
  }
}

TEST_CASE("reports that share no figure do not pass for a comparison", "[compare]") {
  auto other = saved_report("memstat");
  other["devices"][0]["uuid"] = saved_report("bench")["devices"][0]["uuid"];
  CHECK(compare(saved_report("bench").dump() + other.dump()).exit_code == 4);
  CHECK(compare(other.dump()).json().at("verdict") == "PASS: 1 report passed. No figure was compared.");
}

}  // namespace testing
