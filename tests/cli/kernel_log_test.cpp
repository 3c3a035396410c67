#include <fmt/format.h>

#include "cli/kernel_logs.hpp"

namespace testing {
namespace {

std::string recovery_line(int from, int to) {
  return xid_line(154, fmt::format("GPU recovery action changed from {:#x} (A) to {:#x} (B)", from, to));
}

std::string xid_status(const Lines& lines, const std::string& card = "") {
  return passive_check(with_log(lines, 60, card)).status("health.xid");
}

}  // namespace

TEST_CASE("an Xid counts by its kind, its GPU and its age", "[kernel_log]") {
  for (const int number : {46, 48, 62, 64, 74, 79, 95, 110, 119, 120, 140, 143, 158, 175})
    CHECK(xid_status({xid_line(number)}) == "fail");
  for (const int number : {63, 92, 94, 109, 777}) CHECK(xid_status({xid_line(number)}) == "warn");
  for (const int number : {13, 31, 43, 45, 68}) CHECK(xid_status({xid_line(number)}) == "pass");
  CHECK(passive_check(with_log({fell_off}, 3599)).status("health.xid") == "fail");
  CHECK(passive_check(with_log({fell_off}, 3601)).status("health.xid") == "pass");
  CHECK(passive_check(with_log({fell_off}, 3601), "--since 2h").status("health.xid") == "fail");
  CHECK(xid_status({xid_line(79, "", "0000:19:00")}) == "pass");
  CHECK(passive_check(Simulated{one_gpu("", R"("host_lacks": ["/dev/kmsg"])")}).status("health.xid") == "skip");
}

TEST_CASE("what an Xid's line says outweighs its number", "[kernel_log]") {
  CHECK(xid_status({xid_line(149, "NETIR_INT  Fatal   XC0 i0 Link -1")}) == "fail");
  CHECK(xid_status({xid_line(145, "RLW_RXPIPE Nonfatal XC0 i0 Link 07")}) != "fail");
  CHECK(xid_status({xid_line(45, "Ch 00000001 caused by previous Xid 48")}) == "fail");
  CHECK(xid_status({xid_line(45, "Ch 00000001 caused by previous Xid 13")}) == "pass");
  CHECK(xid_status({xid_line(94, "Contained: CE User Channel (0x9). RST: No, D-RST: No")}) == "warn");
  CHECK(xid_status({xid_line(94, "Contained: SM (0x1). RST: No, D-RST: Yes")}) == "fail");
  const auto* no_field = R"("refuses": {"FieldValues": 3})";
  for (const int action : {1, 2, 4}) CHECK(xid_status({recovery_line(0, action)}, no_field) == "fail");
  CHECK(xid_status({recovery_line(0, 3)}, no_field) == "warn");
}

TEST_CASE("an error that a reset has ended no longer fails the GPU", "[kernel_log]") {
  CHECK(xid_status({xid_line(48), driver_loads}) == "pass");
  CHECK(xid_status({driver_loads, xid_line(48)}) == "fail");
  CHECK(xid_status({xid_line(119), recovery_line(0, 1), recovery_line(1, 0)}) == "pass");
  CHECK(xid_status({xid_line(119), recovery_line(0, 1)}) == "fail");
  CHECK(xid_status({xid_line(119), recovery_line(0, 1)}, R"("recovery_action": 0)") == "warn");
  CHECK(xid_status({xid_line(64), recovery_line(0, 1)}, R"("recovery_action": 0)") == "fail");
  CHECK(xid_status({xid_line(48), recovery_line(0, 3), recovery_line(3, 0)}) == "fail");
  CHECK(xid_status({fell_off, driver_loads}) == "warn");
}

TEST_CASE("lines that belong to no listed GPU are judged for the node", "[kernel_log]") {
  const auto node_status = [](const Lines& lines, const std::string& options = "") {
    return passive_check(with_log(lines), options).status("node.kernel_log");
  };
  const std::string sxid = "nvidia-nvswitch0: SXid (PCI:0000:a9:00.0): ";
  const auto gone = xid_line(79, "GPU has fallen off the bus.", "0000:af:00");
  CHECK(node_status({}) == "pass");
  CHECK(node_status({gone}) == "fail");
  CHECK(node_status({gone}, "-d 0") == "pass");
  CHECK(passive_check(with_log({gone}, 9000)).status("node.kernel_log") == "fail");
  CHECK(passive_check(with_log({gone}, 9000), "--since 1h").status("node.kernel_log") == "pass");
  CHECK(node_status({"NVRM:  supported through the NVIDIA 470.xx Legacy drivers. Please",
                     "nvidia: probe of 0000:af:00.0 failed with error -1"}) == "warn");
  CHECK(node_status({"NVRM: GPU 0000:af:00.0: RmInitAdapter failed! (0x24:0x72:1447)", driver_loads}) == "fail");
  CHECK(node_status({"NVRM: GPU 0000:18:00.0: RmInitAdapter failed! (0x24:0x72:1447)"}) == "warn");
  CHECK(node_status({"NVRM: The NVIDIA GPU 0000:02:00.0\\x0aNVRM: (PCI ID: 10de:2bb5) installed in this system has"
                     "\\x0aNVRM: fallen off the bus and is not responding to commands."}) == "fail");
  CHECK(node_status({sxid + "20034, Fatal, Link 30 LTSSM Fault Up"}) == "fail");
  CHECK(node_status({sxid + "12028, Non-fatal, Link 32 egress non-posted PRIV error (First)"}) == "warn");
  CHECK(node_status({sxid + "22013, Non-fatal, Link 20 Minion Link DLREQ interrupt", sxid + "22013, Severity 0"}) ==
        "pass");
}

TEST_CASE("the report lists every event, and says how far back the log reached", "[kernel_log]") {
  const auto log =
      passive_check(with_log({xid_line(13), xid_line(149, "NETIR Fatal XC0")}, 90)).json().at("kernel_log");
  CHECK(log.at("covers_window") == true);
  REQUIRE(log.at("events").size() == 2);
  const auto& fatal = log.at("events").at(1);
  CHECK(fatal.at("xid") == 149);
  CHECK(fatal.at("fatal") == true);
  CHECK(fatal.at("device") == 0);
  CHECK(fatal.at("age_seconds") == 90);
  CHECK(fatal.at("time").get<std::string>().ends_with('Z'));
  CHECK(log.at("events").at(0).at("fault_of") == "program");

  const auto wrapped = passive_check(with_log({"audit: chatter"}, 120, "", ""));
  CHECK(wrapped.json().at("kernel_log").at("reach_seconds") == 120);
  CHECK_THAT(wrapped.message("health.xid"), has("2 min") && has("no further back"));
}

TEST_CASE("a process cannot fake the driver's lines", "[kernel_log]") {
  const auto* in_a_name = "python3[7]: segfault in NVRM: Xid (PCI:0000:18:00): 79, x";
  CHECK(xid_status({in_a_name}) == "pass");
  const auto written = fmt::format("12,1,86300000000,-;{}\n", fell_off);
  CHECK(passive_check(with_log({}, 0, "", written)).status("health.xid") == "pass");
}

TEST_CASE("doctor quotes the line that explains a missing GPU", "[kernel_log]") {
  const auto* line = "NVRM: GPU 0000:af:00.0: RmInitAdapter failed! (0x24:0x72:1447)";
  CHECK_THAT(with_log({line}, 80'000).json("doctor").message("doctor.kernel_log"), has(line));
  CHECK_THAT(with_log({fell_off}, 60, R"("lost": true)").json("doctor").message("doctor.kernel_log"), has(fell_off));
  CHECK(with_log({xid_line(13)}).json("doctor").status("doctor.kernel_log") == "absent");
}

}  // namespace testing
