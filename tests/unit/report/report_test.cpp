#include "report/report.hpp"

#include "core/checks/health.hpp"
#include "report/formats/terminal.hpp"
#include "report/formats/text_layout.hpp"
#include "support/catch.hpp"

namespace gpuinfo::report {

TEST_CASE("a fault outranks everything but a signal", "[report]") {
  Report report{"test"};
  report.checks.push_back({checks::health_sram, CheckStatus::warn, "A."});
  CHECK(report.exit_code(false) == 0);
  CHECK(report.exit_code(true) == 1);
  report.checks.push_back({checks::health_xid, CheckStatus::incomplete, "B."});
  CHECK(report.exit_code(false) == 4);
  report.error = {ErrorKind::no_driver, "No driver."};
  CHECK(report.verdict() == "UNAVAILABLE: No driver.");
  CHECK(report.exit_code(false) == 3);
  report.devices.push_back(
      {.index = 2,
       .checks = {{checks::health_ecc, CheckStatus::fail, "C."}, {checks::health_repair, CheckStatus::fail, "D."}}});
  CHECK(report.verdict() == "FAIL: GPU 2: C. (and 1 more)");
  CHECK(report.exit_code(false) == 1);
  report.signal = 15;
  CHECK(report.exit_code(false) == 143);
}

TEST_CASE("a table gives way in its shortenable column, and counts wide characters", "[report]") {
  const Table table{
      {Record{}.add("name", "Name", "\u6f22\u5b57 and a very long name").shortenable().add("size_bytes", "Size", 2048),
       Record{}.add("name", "Name", "b").add("size_bytes", "Size", Unknown{})}};
  CHECK(lay_out(table, 22) ==
        std::vector<std::string>{"Name              Size", "\u6f22\u5b57 and ...  2.00 KiB", "b                    -"});
  CHECK(lay_out(table, 12).at(1) == "2.00 KiB");
}

TEST_CASE("a negative change has a sign, unless it is too small to show", "[report]") {
  CHECK(format_in_unit(-0.058, Unit::ratio) == "-5.8%");
  CHECK(format_in_unit(-0.0001, Unit::ratio) == "<0.1%");
}

TEST_CASE("what several GPUs say alike is shown once", "[report]") {
  Report report{"test"};
  for (const int index : {0, 1, 2})
    report.devices.push_back(
        {.index = index, .checks = {{checks::health_ecc, CheckStatus::pass, index == 1 ? "Other." : "Same."}}});
  CHECK(render_table(report, {}) == "PASS  GPU 0,2 health.ecc: Same.\nPASS  GPU 1 health.ecc: Other.\n");
}

}  // namespace gpuinfo::report
