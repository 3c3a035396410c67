// The hard conditions that do a real GPU no harm. Hangs and hardware faults are tried on the stand-in alone.

#include <unistd.h>

#include <csignal>
#include <thread>

#include "gpu/real_gpu.hpp"

namespace testing {
namespace {

constexpr std::int64_t gibibyte = 1 << 30;
constexpr std::array loading_commands{"memtest", "alloc-test", "stream-test", "bench", "doctor", "check"};

std::int64_t free_bytes() {
  return on_gpu("memstat").device().at("memory").at("free_bytes");
}

void expect_no_blame(const Outcome& run) {
  INFO(run.json().at("command") << ": " << run.json().at("verdict"));
  CHECK((run.exit_code == 0 || run.exit_code == 4));
  CHECK_FALSE(run.left_processes);
}

}  // namespace

TEST_CASE("a signal gives a partial report, and even a kill gives the memory back", "[gpu][stress]") {
  const auto before = free_bytes();
  for (const int signal_number : {SIGINT, SIGTERM, SIGHUP, SIGKILL}) {
    auto process = start_on_gpu("memtest --duration 1m --log-calls");
    process.await_stderr("gpuinfo_test_shared_memory");
    process.signal(signal_number);
    const auto run = process.finish();
    CHECK_FALSE(run.left_processes);
    CHECK(free_bytes() > before - (gibibyte / 16));
    if (signal_number == SIGKILL) continue;
    CHECK(run.exit_code == (signal_number == SIGINT ? -SIGINT : 128 + signal_number));
    CHECK(run.json().at("status") == "incomplete");
    CHECK(run.device().at("memtest").at("sweeps") >= 10);
  }
}

TEST_CASE("a suspension is no hang", "[gpu][stress]") {
  auto process = start_on_gpu("memtest --hang-timeout 2s --log-calls");
  process.await_stderr("gpuinfo_invert");
  process.signal_all(SIGSTOP);
  std::this_thread::sleep_for(std::chrono::seconds{3});
  process.signal_all(SIGCONT);
  CHECK(process.finish().exit_code == 0);
}

TEST_CASE("two runs at once never blame the GPU", "[gpu][stress]") {
  for (const auto* command : loading_commands) {
    auto first = start_on_gpu(command);
    expect_no_blame(on_gpu(command));
    expect_no_blame(first.finish());
  }
  auto first = start_on_gpu("memtest --size 10%");
  CHECK(on_gpu("memtest --size 10%").exit_code == 0);
  CHECK(first.finish().exit_code == 0);
}

TEST_CASE("a nearly full card is tested in part, and a full one is not passed", "[gpu][stress]") {
  const auto all = free_bytes();
  {
    const auto neighbour = start_on_gpu(holding(std::to_string(all - (6 * gibibyte))));
    neighbour.await_stderr("gpuinfo_write");
    for (const auto* command : loading_commands) {
      const auto run = on_gpu(command);
      INFO(command << ": " << run.json().at("verdict"));
      CHECK(run.exit_code == 0);
    }
    CHECK(on_gpu("memtest").status("memtest.coverage") == "warn");
    CHECK(on_gpu("memtest --size 8GiB").exit_code == 4);
  }
  const auto neighbour = start_on_gpu(holding("100%"));
  neighbour.await_stderr("gpuinfo_write");
  for (const auto* command : loading_commands) CHECK(on_gpu(command).exit_code == 4);
  CHECK(on_gpu("memstat --require-free 1GiB").exit_code == 1);
}

TEST_CASE("it needs neither root nor an environment", "[gpu][stress]") {
  const Folder folder;
  const std::string as_nobody = geteuid() == 0 ? "setpriv --reuid=65534 --regid=65534 --clear-groups " : "";
  const auto run = Process{"cp $GPUINFO " + folder.path() + " && chmod a+rx " + folder.path() + " && " + as_nobody +
                               "env -i LD_LIBRARY_PATH=$LD_LIBRARY_PATH " + folder / "gpuinfo" + " check -q -d cuda:0",
                           inherited()}
                       .finish();
  INFO(run.out << run.err);
  CHECK(run.exit_code == 0);
}

TEST_CASE("a report that reaches no one is no pass", "[gpu][stress]") {
  CHECK(on_gpu("memtest --size 1GiB >/dev/full").exit_code == 4);
  CHECK(Process{"($GPUINFO memtest --size 1GiB -d cuda:0; echo $? >&2) | true", inherited()}.finish().err == "4\n");
}

TEST_CASE("a job can grow into the free memory while any load runs", "[gpu][stress]") {
  const auto all = free_bytes();
  const auto job = start_on_gpu(holding("1GiB"));
  job.await_stderr("gpuinfo_write");
  const auto left = free_bytes();
  REQUIRE(left < all);
  for (const auto* command : loading_commands) {
    auto watch = start_on_gpu("memstat --watch 2ms");
    const auto run = on_gpu(command);
    watch.signal(SIGTERM);
    auto least_free = left;
    for (const auto& line : lines_of(watch.finish().out)) {
      const auto gpus = Json::parse(line).at("devices");
      if (!gpus.empty() && gpus.at(0).at("memory").at("free_bytes").is_number())
        least_free = std::min<std::int64_t>(least_free, gpus.at(0).at("memory").at("free_bytes"));
    }
    INFO(command << ": " << run.json().at("verdict"));
    CHECK(run.exit_code == 0);
    CHECK(least_free < left);
    CHECK(left - least_free <= gibibyte);
  }
}

}  // namespace testing
