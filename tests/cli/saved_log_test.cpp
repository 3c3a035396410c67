// Kernel logs as people really save them: with other programs' lines, wrapped, from several boots or hosts, or huge.

#include <fmt/format.h>

#include "cli/kernel_logs.hpp"

namespace testing {
namespace {

constexpr const char* double_bit = "NVRM: Xid (PCI:0000:18:00): 48, pid=7, name=job, An uncorrectable double bit error";

std::string saved_status(const std::string& text) {
  return check_saved(text).json().at("status");
}

}  // namespace

TEST_CASE("a saved log is read in each usual time format", "[saved_log]") {
  // The second stamp is two hours after the first.
  const std::vector<std::pair<std::string, std::string>> stamps{
      {"[  100.123456] ", "[ 7300.123456] "},
      {"<4>[  100.123456] ", "<6>[ 7300.123456] "},
      {"kern  :warn  : [  100.123456] ", "kern  :info  : [ 7300.123456] "},
      {"[Tue Mar  3 10:00:00 2026] ", "[Tue Mar  3 12:00:00 2026] "},
      {"2026-03-03T10:00:00,123456+00:00 ", "2026-03-03T14:00:00,123456+02:00 "},
      {"2026-03-03T10:00:00+0000 node7 kernel: ", "2026-03-03T12:00:00+0000 node7 kernel: "},
      {"Tue 2026-03-03 10:00:00 UTC node7 kernel: ", "Tue 2026-03-03 12:00:00 UTC node7 kernel: "},
      {"Mar 03 10:00:00 node7 kernel: ", "Mar 03 12:00:00 node7 kernel: "},
      {"Mar  3 10:00:00 node7 kernel: [  100.123456] ", "Mar  3 12:00:00 node7 kernel: [ 7300.123456] "},
      {"1772532000.123456 node7 kernel: ", "1772539200.123456 node7 kernel: "},
      {"10.0.0.7: kern: warning: [2026-03-03T10:00:00.123456789Z]: ",
       "10.0.0.7: kern:    info: [2026-03-03T12:00:00.123456789Z]: "},
      {"4,7,100123456,-;", "6,8,7300123456,-;"}};
  for (const auto& [earlier, later] : stamps) {
    INFO(earlier);
    const auto text = fmt::format("{}{}\r\n{}eth0: link is up\r\n", earlier, fell_off, later);
    const auto run = check_saved(text);
    CHECK(run.status("health.xid") == "fail");
    CHECK(run.json().at("kernel_log").at("events").at(0).at("age_seconds") == 7200);
    CHECK(check_saved(text, "--since 1h").status("health.xid") == "pass");
  }
  CHECK(check_saved(fell_off).status("health.xid") == "fail");
  CHECK(check_saved("\x1b[32m[ 1.000000] \x1b[0m\x1b[33mNVRM: \x1b[0m\x1b[1mXid (PCI:0000:18:00): 48, x\x1b[0m\n")
            .status("health.xid") == "fail");
}

TEST_CASE("a log that was copied from a web page keeps its Xids", "[saved_log]") {
  std::string copied;
  for (const char each : fmt::format("[  100.123456] {}\n", fell_off))
    copied += each == ' ' ? "\u00a0" : std::string{each};
  CHECK(check_saved("[   10.000001] eth0: link is up\n" + copied).status("health.xid") == "fail");
}

TEST_CASE("a saved log's earlier boots do not count, and other text is refused", "[saved_log]") {
  const auto run = check_saved(
      fmt::format("Mar 03 10:00:00 n kernel: {}\n-- Boot 0f3a --\nMar 03 10:09:00 n kernel: x\n", fell_off));
  CHECK(run.status("health.xid") == "pass");
  CHECK_THAT(run.message("health.xid"), has("rebooted since"));
  for (const auto* no_reboot : {"Mar 03 09:00:00 n kernel: Linux version 6.8.0",
                                "Mar 03 10:01:00 n agent[12]: Found Linux version 6.8.0", "Linux version 6.8.0"})
    CHECK(check_saved(fmt::format("Mar 03 10:00:00 n kernel: {}\n{}\n", fell_off, no_reboot)).status("health.xid") ==
          "fail");
  for (const auto* text : {"", "2026-12-26T10:00:00 INFO step 1\n",
                           "dmesg: read kernel buffer failed: Operation not permitted\n", "-- No entries --\n"})
    CHECK(check_saved(text).exit_code == 2);
}

TEST_CASE("only the kernel's own line shows a reload or a reboot", "[saved_log]") {
  const auto after_error = [](const std::string& line) {
    return saved_status(fmt::format("Mar 03 10:00:00 n kernel: {}\nMar 03 10:05:00 n {}\n", double_bit, line));
  };
  CHECK(after_error(fmt::format("kernel: {}", driver_loads)) == "pass");
  for (const auto* quoting : {"sudo[1]: COMMAND=/bin/grep", "agent[2]: saw kernel:", "kernel: audit: cmd="}) {
    for (const auto* excuse :
         {driver_loads, "-- Reboot --", "-- Boot 0f3a --", "Linux version 6.8.0",
          "NVRM: Xid (PCI:0000:18:00): 154, GPU recovery action changed from 0x1 (A) to 0x0 (B)"}) {
      INFO(quoting << excuse);
      CHECK(after_error(fmt::format("{} {}", quoting, excuse)) == "fail");
    }
  }
}

TEST_CASE("the logs of several hosts are refused, and one host's are judged", "[saved_log]") {
  for (const auto* form : {"{0}: [ 5.000000] {1}\n", "Mar 03 10:00:00 {0} kernel: {1}\n",
                           "----------------\n{0}\n----------------\n[ 5.000000] {1}\n",
                           "{0}: kern: warning: [2026-03-03T10:00:00.123456789Z]: {1}\n",
                           "==> {0} <==\n[ 5.000000] {1}\n", "{0} | CHANGED | rc=0 >>\n[ 5.000000] {1}\n"}) {
    INFO(form);
    const auto first = fmt::format(fmt::runtime(form), "node1", double_bit);
    CHECK(saved_status(first) == "fail");
    const auto both = check_saved(first + fmt::format(fmt::runtime(form), "node2", "Linux version 6.8.0"));
    CHECK(both.exit_code == 2);
    CHECK_THAT(both.out, has("several hosts") && has("node1 and node2"));
  }
}

TEST_CASE("an Xid's line is never lost, wherever it is wrapped or cut", "[saved_log]") {
  const auto line = fmt::format("[  100.000000] {}", double_bit);
  for (auto at = line.find("NVRM"); at < line.find("pid="); ++at) {
    INFO(line.substr(0, at));
    CHECK(saved_status(line.substr(0, at) + '\n' + line.substr(at) + '\n') == "fail");
    if (at >= line.find(" (PCI")) CHECK(saved_status(line.substr(0, at) + "\n[  101.000000] eth0: up\n") != "pass");
  }
}

TEST_CASE("a fault that outlasts reboots is not sent for another", "[saved_log]") {
  const auto boot = fmt::format("[ 0.000000] Linux version 6.8.0\n[ 900.000000] {}\n", fell_off);
  CHECK_THAT(check_saved(boot).check("health.xid").at("remedy"), !has("Reboots have not helped"));
  const auto run = check_saved(boot + boot + boot);
  CHECK_THAT(run.check("health.xid").at("remedy"), has("Reboots have not helped") && has("3 boots"));
  CHECK(run.json().at("kernel_log").at("reach_seconds") == 2700);
  CHECK(saved_status(boot + boot + boot + "[ 0.000000] Linux version 6.8.0\n") == "warn");

  const auto searched = fmt::format(
      "Mar 03 10:00:00 n kernel: [ 5.000000] {}\nMar 03 10:00:00 n kernel: [ 900.000000] {}\n", driver_loads, fell_off);
  CHECK_THAT(check_saved(searched + searched).check("health.xid").at("remedy"), has("2 boots"));
}

TEST_CASE("a reboot does not excuse a GPU that has not come back", "[saved_log]") {
  const auto after_reboot = [](const std::string& line) {
    return check_saved(fmt::format("[ 900.000000] {}\n[ 0.000000] Linux version 6.8.0\n", line));
  };
  const auto run = after_reboot("NVRM: Xid (PCI:0000:41:00): 79, pid=7, GPU has fallen off the bus.");
  CHECK(run.status("node.kernel_log") == "warn");
  CHECK_THAT(run.check("node.kernel_log").at("remedy"), has("has not brought that GPU back"));
  CHECK(after_reboot(fell_off).json().at("status") == "pass");
}

TEST_CASE("lines out of order invent no reboot", "[saved_log]") {
  const auto log_of = [](const std::vector<std::pair<std::string, std::string>>& lines) {
    std::string text;
    for (const auto& [stamp, message] : lines) text += fmt::format("{} n kernel: {}\n", stamp, message);
    return text;
  };
  const auto* boots = "Linux version 6.8.0";
  // The clock is set back soon after the boot.
  CHECK(saved_status(
            log_of({{"Mar 03 12:00:00", boots}, {"Mar 03 12:00:09", driver_loads}, {"Mar 03 10:30:00", double_bit}})) ==
        "fail");
  CHECK(saved_status(log_of({{"Mar 03 12:00:00", boots}, {"Mar 03 10:30:00", double_bit}})) == "fail");
  // The machine boots with a clock that is days ahead.
  const auto ahead =
      log_of({{"Mar 01 08:00:00", "eth0: down"}, {"Mar 09 12:00:00", boots}, {"Mar 09 12:00:09", driver_loads}});
  CHECK(saved_status(ahead + log_of({{"Mar 01 09:00:00", double_bit}})) == "fail");
  CHECK(saved_status(ahead + log_of({{"Feb 27 09:00:00", double_bit}})) == "pass");
  // kern.log, and then kern.log.1
  CHECK(saved_status(log_of({{"Mar 03 12:00:00", boots},
                             {"Mar 03 12:00:09", driver_loads},
                             {"Feb 24 00:00:00", "eth0: up"},
                             {"Mar 03 10:30:00", double_bit}})) == "pass");
  CHECK(saved_status(log_of({{"kern.log:Mar 03 12:00:00", boots},
                             {"kern.log:Mar 03 12:00:09", driver_loads},
                             {"kern.log.1:Mar 03 10:30:00", double_bit}})) == "pass");
  CHECK(saved_status(log_of(
            {{"déc. 01 13:00:00", boots}, {"déc. 02 12:00:00", driver_loads}, {"déc. 03 11:00:00", double_bit}})) ==
        "fail");
  // journalctl -r
  CHECK(saved_status(
            log_of({{"Mar 03 12:00:09", driver_loads}, {"Mar 03 12:00:00", boots}, {"Mar 03 10:30:00", double_bit}})) ==
        "pass");
  for (const auto& reversed :
       {log_of({{"déc. 03 13:00:00", double_bit}, {"déc. 03 12:00:09", driver_loads}, {"déc. 03 12:00:00", boots}}),
        fmt::format("[ 900.000000] {}\n[ 9.000000] {}\n[ 0.000000] {}\n", double_bit, driver_loads, boots)})
    CHECK_THAT(check_saved(reversed).out, has("runs backwards"));
}

TEST_CASE("rsyslog's line feeds within a message are undone", "[saved_log]") {
  const auto run = check_saved(
      "Mar 03 10:00:00 n kernel: NVRM: This PCI I/O region assigned to your NVIDIA device is "
      "invalid:#012NVRM: BAR1 is 0M @ 0x0 (PCI:0000:41:00.0)");
  CHECK(run.status("node.kernel_log") == "fail");
  CHECK_THAT(run.message("node.kernel_log"), has("0000:41:00.0"));
}

TEST_CASE("of a bug report's copies of the log, any that is of the present boot may have the error", "[saved_log]") {
  const auto healthy = fmt::format("Mar 03 10:00:00 n kernel: {}\n", driver_loads);
  const auto faulty = healthy + fmt::format("Mar 03 11:00:00 n kernel: {}\n", double_bit);
  const auto status_of = [](const std::string& copies, const std::string& dmesg) {
    return saved_status(fmt::format(
        "{0}\nStart of NVIDIA bug report log file.  Please include\n{0}\n{1}{0}\n\ndmesg:\n\n{2}\n{0}\ngcc -v\n",
        std::string(44, '_'), copies, dmesg));
  };
  const auto* wrapped = "[ 7000.000000] eth0: up";
  CHECK(status_of("  journalctl -b -0:\n" + faulty + "  journalctl -b -1:\n" + healthy, wrapped) == "fail");
  CHECK(status_of("  journalctl -b -0:\n" + healthy + "  journalctl -b -1:\n" + faulty, wrapped) == "pass");
  CHECK(status_of("  /var/log/kern.log:\n" + faulty + "  /var/log/dmesg:\n" + healthy, wrapped) == "fail");
  CHECK(status_of("  /var/log/messages:\n" + healthy + "  /var/log/kern.log:\n" + faulty, wrapped) == "fail");
  CHECK(status_of("  /var/log/kern.log:\n" + faulty, fmt::format("[ 9.000000] {}", driver_loads)) == "pass");
  for (const auto* heading : {"  journalctl -b -0:\n", "  /var/log/kern.log:\n"})
    CHECK(status_of(heading + healthy, fmt::format("[ 900.000000] {}", double_bit)) == "fail");
}

TEST_CASE("a flood of harmless events hides no failure", "[saved_log]") {
  std::string log;
  for (int second = 1; second <= 20'000; ++second)
    log += fmt::format("[{}.000000] {}\n", second, second == 15'000 ? double_bit : xid_line(13));
  const Folder folder;
  const auto options = "check --level passive -v --kernel-log " + folder.write("saved.log", log);
  const Simulated node{"healthy"};
  const auto run = node.json(options);
  CHECK(run.status("health.xid") == "fail");
  CHECK(run.json().at("kernel_log").at("event_count") == 20'000);
  CHECK(run.json().at("kernel_log").at("events").size() < 2100);
  const auto table = node.table(options).out;
  const auto events = table.substr(table.find("Period covered"));
  CHECK(events.find("Xid 48") < events.find("Xid 13"));
}

TEST_CASE("another host's log is noticed under any heading or label, even if the hosts have one name", "[saved_log]") {
  for (const auto* form : {"=== {0} ===\n[ 5.000000] {1}\n", "root@{0}:~# dmesg\n[ 5.000000] {1}\n",
                           "{0}:\n    [ 5.000000] {1}\n", "[{0}] [ 5.000000] {1}\n",
                           "{0}: Mar 03 10:00:00 ubuntu kernel: {1}\n", "Mar 03 10:00:00 n.{0} kernel: {1}\n"}) {
    INFO(form);
    const auto first = fmt::format(fmt::runtime(form), "east", double_bit);
    CHECK(saved_status(first) == "fail");
    CHECK_THAT(check_saved(first + fmt::format(fmt::runtime(form), "west", driver_loads)).out, has("several hosts"));
  }
  CHECK(saved_status(fmt::format("east\n[ 500.000000] {}\nwest\n[ 5.000000] {}\n", double_bit, driver_loads)) ==
        "error");
  CHECK(saved_status("n: [ 500.000000] NVRM: Xid\nn: (PCI:0000:18:00): 48, pid=1\n") == "fail");
}

TEST_CASE("one host's log is judged under each of its names and files", "[saved_log]") {
  CHECK(saved_status(fmt::format("kern.log.1:Mar 03 09:00:00 ubuntu kernel: {0}\nkern.log:Mar 03 09:10:00 n kernel: x\n"
                                 "syslog:Mar 03 10:00:00 n.example kernel: {1}\n",
                                 driver_loads, double_bit)) == "fail");
  CHECK(saved_status(fmt::format("Mar 03 09:00:00 n kernel: x\nMar 03 10:00:00 n sudo[1]: COMMAND=/bin/grep {}\n",
                                 fell_off)) == "pass");
}

TEST_CASE("a program's further lines, and what it writes to the kernel's log, excuse nothing", "[saved_log]") {
  for (const auto& line : {"[ 5.000000] " + std::string{driver_loads}, std::string{"-- Reboot --"}}) {
    CHECK(saved_status(fmt::format("Mar 03 10:00:00 n kernel: {}\nMar 03 10:05:00 n script[2]: output\n      {}\n",
                                   double_bit, line)) == "fail");
  }
  for (const auto* line : {"[ 6.000000] Linux version check passed", "[ 600.000000] Linux version 6.8.0"})
    CHECK(saved_status(fmt::format("[ 5.000000] {}\n{}\n", double_bit, line)) == "fail");
}

}  // namespace testing
