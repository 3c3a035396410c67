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

// One node on that day of a month.
Json run_of_day(int day, double speed = 1) {
  auto report = node_report(1, speed);
  report["time"] = "2027-01-1" + std::to_string(day) + "T00:00:00Z";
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
  CHECK(count == 18);
}

TEST_CASE("two runs regress only past the tolerance", "[compare]") {
  const auto before = node_report(1).dump();
  CHECK(compare(before + node_report(1, 0.96).dump()).exit_code == 0);
  CHECK(compare(before + node_report(1, 1.5).dump()).exit_code == 0);
  CHECK(compare(before + node_report(1, 0.94).dump(), "--tolerance 7%").exit_code == 0);
  const auto slower = compare(before + node_report(1, 0.94).dump());
  CHECK(slower.exit_code == 1);
  CHECK_THAT(slower.message("compare.regression"), has("memory.copy.bytes_per_second is 6% worse than before"));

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
    CHECK_THAT(run.message("compare.versions"), has("535.1, but the usual version is"));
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
                                                  {R"({"name": "x"})", "not a gpuinfo report"},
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

TEST_CASE("runs are ordered by their time, however they are named", "[compare]") {
  const Folder folder;
  folder.write("after.json", run_of_day(2, 0.72).dump());
  folder.write("before.json", run_of_day(1).dump());
  for (const auto& files : {folder / "*.json", folder.path()}) {
    // The second time, the summary is among the files.
    for (const auto& output : {std::string{}, " -o " + folder / "a-summary.json", " -o " + folder / "a-summary.json"})
      CHECK_THAT(run_gpuinfo(std::string{"compare -q "}.append(files).append(output), {}).out,
                 has("memory.copy.bytes_per_second is 28% worse"));
  }
  CHECK(run_gpuinfo("compare --json " + folder.path() + " >" + folder / "a-summary.json", {}).exit_code == 1);

  auto first = run_of_day(1);
  auto second = run_of_day(1, 0.72);
  first["unix_time_seconds"] = 1.1;
  second["unix_time_seconds"] = 1.9;
  CHECK(compare(second.dump() + first.dump()).exit_code == 1);
}

TEST_CASE("several runs of one GPU are a series", "[compare]") {
  const auto series = [](const std::vector<double>& speeds) {
    std::string reports;
    for (int day = 0; const double speed : speeds) reports.insert(0, run_of_day(day++, speed).dump());
    return compare(reports);
  };
  const auto steady = series({1, 0.99, 1.01});
  CHECK(steady.json().at("mode") == "series");
  CHECK(steady.json().at("changes").at(0).at("history").size() == 3);
  CHECK(steady.status("compare.regression") == "pass");
  for (const auto& speeds :
       std::vector<std::vector<double>>{{1, 1, 0.72}, {1, 0.72, 0.72}, {1, 0.97, 0.94}, {0.7, 1, 0.8}})
    CHECK(series(speeds).exit_code == 1);
  CHECK_THAT(series({1, 0.72, 1}).message("compare.regression"), has("has recovered"));
  CHECK(series({0.72, 1, 1}).json().at("status") == "pass");
  CHECK_THAT(
      compare(run_of_day(1).dump() + node_report(2).dump() + run_of_day(2, 0.72).dump()).message("compare.regression"),
      has("node1: GPU 0"));
}

TEST_CASE("two cards of one model are compared", "[compare]") {
  CHECK(compare(node_report(1).dump() + node_report(2, 0.97).dump()).status("compare.outliers") == "pass");
  const auto outliers = compare(node_report(1, 0.72).dump() + node_report(2).dump()).json().at("outliers");
  REQUIRE(outliers.size() == 1);
  CHECK(outliers.at(0).at("host") == "node1");
}

TEST_CASE("a warning, corrected errors and heat are not passed over", "[compare]") {
  const auto before = run_of_day(1).dump();
  auto after = run_of_day(2);
  after["devices"][0]["ecc"]["corrected_count"] = 40;
  CHECK(compare(before + after.dump()).status("compare.regression") == "warn");
  after["status"] = "warn";
  CHECK(compare(before + after.dump()).status("compare.status") == "warn");
  after["status"] = "incomplete";
  after["verdict"] = "INCOMPLETE: The GPU got too hot to go on.";
  after["devices"][0].erase("benchmarks");
  CHECK_THAT(compare(before + after.dump()).json().at("verdict"), has("too hot"));
}

TEST_CASE("a figure that was measured beside a job is no regression", "[compare]") {
  auto by_row = run_of_day(2, 0.5);
  by_row["devices"][0]["benchmarks"][2]["disturbances"] = {"another process"};
  auto by_gpu = run_of_day(2, 0.5);
  by_gpu["devices"][0]["conditions"]["beside_job"] = true;
  by_gpu["devices"][0]["memtest"]["tested_bytes"] = 4096;
  for (const auto& after : {by_row, by_gpu})
    CHECK(compare(run_of_day(1).dump() + after.dump()).json().at("status") == "warn");
}

TEST_CASE("a figure that compare has never heard of is found by its unit", "[compare]") {
  const auto with = [](int day, const std::string& pointer, double value) {
    auto report = run_of_day(day);
    report["devices"][0]["novel"]["rows"] = {{{"name", "a"}}};
    report["peer_copies"] = {{{"from", 0}, {"to", 1}}};
    report[Json::json_pointer{pointer}] = value;
    return report.dump();
  };
  for (const auto& [pointer, worse] : std::map<std::string, double>{{"/devices/0/novel/bytes_per_second", 90},
                                                                    {"/devices/0/novel/rows/0/flops", 90},
                                                                    {"/devices/0/novel/median_seconds", 110},
                                                                    {"/devices/0/novel/error_count", 101},
                                                                    {"/peer_copies/0/bytes_per_second", 90}}) {
    INFO(pointer);
    CHECK(compare(with(1, pointer, 100) + with(2, pointer, worse)).exit_code == 1);
    CHECK(compare(with(1, pointer, worse) + with(2, pointer, 100)).exit_code == 0);
  }
  CHECK(compare(with(1, "/devices/0/novel/seconds", 1) + with(2, "/devices/0/novel/seconds", 9)).exit_code == 0);
}

TEST_CASE("a rate of integer operations is not shown as FLOP/s", "[compare]") {
  std::string reports;
  for (const int day : {1, 2}) {
    auto report = run_of_day(day);
    report["devices"][0]["benchmarks"] = {{{"name", "compute.tensor.int8"}, {"flops", 1800e12 / day}},
                                          {{"name", "compute.tensor.fp16"}, {"flops", 800e12 / day}}};
    reports += report.dump();
  }
  const Folder folder;
  const auto table = run_gpuinfo("compare " + folder.write("reports.json", reports), {}).out;
  CHECK_THAT(table, has("900 TOP/s") && has("400 TFLOP/s"));
}

TEST_CASE("a failing report behind a prefix fails", "[compare]") {
  auto failing = node_report(2);
  failing["status"] = "fail";
  const auto good = node_report(1).dump() + '\n';
  for (const int indent : {-1, 2}) {
    for (const std::string style : {"node-2: ", "[pod/gpu-2/check] ", "[1,0]<stdout>:", "2027-01-01T00:00:0#Z "}) {
      auto contents = good;
      for (int count = 0; const auto& line : lines_of(failing.dump(indent))) {
        auto prefix = style;
        std::ranges::replace(prefix, '#', static_cast<char>('0' + (count++ / 7 % 10)));
        contents += prefix + line + '\n';
      }
      const auto run = compare(contents);
      INFO(style << indent << run.err);
      CHECK(run.status("compare.status") == "fail");
      CHECK(run.status("compare.stray_text") == "absent");
    }
  }
  CHECK(compare(good + "node-2: FAIL: GPU 0: Xid 48\n").exit_code == 1);
  CHECK(compare("module: in block {\n" + good).json().at("status") == "warn");
}

TEST_CASE("a third report does not hide what two of one GPU show", "[compare]") {
  const Folder folder;
  const auto save = [&](const char* name, const char* efficiency, const char* command) {
    return folder.write(name,
                        Simulated{one_gpu(std::string{R"("memory_efficiency": )"} + efficiency)}.json(command).out);
  };
  const auto before = save("before.json", "0.9", "bench memory");
  const auto slower = save("check.json", "0.72", "check");
  const auto resized = save("resized.json", "0.65", "bench memory --size 2MiB");
  const auto info = save("info.json", "0.9", "info");
  const auto across = run_gpuinfo("--json compare " + before + ' ' + slower + ' ' + info, {});
  CHECK(across.status("compare.regression") == "fail");
  CHECK(across.status("compare.outliers") == "skip");
  CHECK(run_gpuinfo("--json compare " + before + ' ' + resized + ' ' + info, {}).status("compare.missing") == "warn");
  CHECK_THAT(run_gpuinfo("compare tests/data/snapshots/leak.pickle", {}).err, has("--baseline"));
}

TEST_CASE("the files of a folder that were not read are named", "[compare]") {
  const Folder folder;
  folder.write("a.json", node_report(1).dump());
  folder.write("b.json", node_report(2).dump());
  const auto skipped = folder.write("c.txt", node_report(3).dump());
  const auto run = run_gpuinfo("compare --json " + folder.path(), {});
  CHECK(run.json().at("skipped_files") == Json::array({skipped}));
  CHECK_THAT(run_gpuinfo("compare " + folder.path(), {}).out, has("c.txt"));
}

}  // namespace testing
