#include <unistd.h>

#include <atomic>
#include <csignal>
#include <future>
#include <thread>

#include "cli/simulated.hpp"

namespace testing {

TEST_CASE("a lost GPU is a fault in every command, and costs no other its result", "[isolation]") {
  const Simulated node{"lost-gpu"};
  for (const auto* command :
       {"info", "devices", "memstat", "memtest --size 1M", "stream-test", "bench memory.read --size 64K",
        "alloc-test --size 1M", saxpy_arguments, "doctor", "check --level passive"}) {
    INFO(command);
    const auto run = node.json(command);
    CHECK(run.exit_code == 1);
    CHECK(run.status("gpu.responsive", 1) == "fail");
    CHECK(run.device(1).at("pci_address") == "0000:1a:00.0");
    CHECK(run.status("gpu.responsive", 3) == "absent");
    CHECK(run.device(3).at("name") == "NVIDIA H100 80GB HBM3");
  }
  CHECK(node.json("-d 0,2").exit_code == 0);
  CHECK(node.json("-d GPU-3c6ef372-51a0-4d1e-8c3b-000000000001").exit_code == 1);
  CHECK(node.json("memtest --size 1M", {{"CUDA_VISIBLE_DEVICES", "0,1,2,3"}}).exit_code == 1);
  CHECK(node.json("memtest --size 1M", {{"CUDA_VISIBLE_DEVICES", "0"}}).exit_code == 0);
}

TEST_CASE("a hung GPU is a fault, and keeps what it had answered", "[isolation]") {
  const Simulated node{"hung-gpu"};
  auto by_deadline = node.start("--json --timeout 3s");
  auto by_patience = node.start("--json --hang-timeout 3s");
  const std::string other = node.json("-d 2").device().at("uuid");
  CHECK(node.json("-d " + other).exit_code == 0);
  for (const auto& run : {by_deadline.finish(), by_patience.finish()}) {
    CHECK(run.exit_code == 1);
    CHECK_THAT(run.message("gpu.responsive", 1), has("nvmlDeviceGetMemoryInfo_v2 did not return"));
    CHECK(run.device(1).at("name") == "NVIDIA H100 80GB HBM3");
    CHECK(run.device(2).at("temperature_celsius") == 33);
    CHECK_FALSE(run.left_processes);
  }
}

TEST_CASE("a hang in a test leaves the other GPU's pass, and gives none of its own", "[isolation]") {
  const auto run = Simulated{"hung-kernel"}.json("memtest --size 1M --hang-timeout 2s");
  CHECK(run.exit_code == 1);
  CHECK(run.status("memtest.data", 0) == "pass");
  CHECK(run.status("memtest.data", 1) == "absent");
  CHECK(run.status("gpu.responsive", 1) == "fail");
  CHECK_THAT(run.message("memtest.verification", 1), has("ended early, in "));
}

TEST_CASE("a cold GPU that outlasts the deadline is not blamed", "[isolation]") {
  const auto run =
      Simulated{with_fault(R"("call": "nvmlDeviceGetHandleByIndex_v2", "delay_milliseconds": 10000)")}.json(
          "--timeout 1s");
  CHECK(run.exit_code == 4);
  CHECK_THAT(run.message("run.finished"), has("Out of time"));
  CHECK(Simulated{with_fault(R"("call": "nvmlDeviceGetName", "delay_milliseconds": 9000)")}
            .json("--timeout 200ms")
            .exit_code == 4);
  CHECK(Simulated{with_fault(R"("call": "nvmlInit_v2", "delay_milliseconds": 1500)")}.json("").exit_code == 0);
}

TEST_CASE("a crash or an unknown error is no verdict on the GPU, unless it is then lost", "[isolation]") {
  for (const auto* fault :
       {R"("crash": true)", R"("result": 226)", R"("result": 702)", R"("result": 719)", R"("result": 999)"}) {
    CHECK(Simulated{with_fault(std::string{R"("call": "cuLaunchKernel", "nth": 9, )"} + fault)}
              .json("memtest")
              .exit_code == 4);
  }
  for (const auto* fault : {R"("result": 214)", R"("result": 999, "loses_gpu": true)"}) {
    CHECK(Simulated{with_fault(std::string{R"("call": "cuLaunchKernel", "nth": 9, )"} + fault)}.json("memtest").status(
              "gpu.responsive") == "fail");
  }
}

TEST_CASE("a signal gives a partial report, after the worker has let go in good order", "[isolation]") {
  const Simulated node{"healthy"};
  for (const int signal_number : {SIGINT, SIGTERM, SIGHUP}) {
    auto process = node.start("memtest --json --passes 100000 --size 4M --inject 2 --log-calls");
    process.await_stderr("gpuinfo_test_shared_memory");
    process.signal(signal_number);
    const auto run = process.finish();
    CHECK(run.exit_code == (signal_number == SIGINT ? -SIGINT : 128 + signal_number));
    CHECK(run.json().at("status") == "incomplete");
    CHECK(run.device().at("memtest").at("error_count") == 2);
    CHECK_THAT(run.err, has("cuDevicePrimaryCtxRelease(0) = 0"));
    CHECK_FALSE(run.left_processes);
  }
}

TEST_CASE("a second signal ends it at once, and a killed parent takes even a hung worker along", "[isolation]") {
  const Simulated node{with_fault(R"("call": "cuLaunchKernel", "hang": true)")};
  auto impatient = node.start("memtest --json --log-calls");
  auto killed = node.start("memtest --json --log-calls");
  impatient.await_stderr("cuModuleGetFunction");
  killed.await_stderr("cuModuleGetFunction");
  killed.signal(SIGKILL);
  impatient.signal(SIGINT);
  std::this_thread::sleep_for(std::chrono::milliseconds{400});
  impatient.signal(SIGINT);
  const auto run = impatient.finish();
  CHECK(run.exit_code == -SIGINT);
  CHECK(run.out.empty());
  CHECK_FALSE(killed.finish().left_processes);
}

TEST_CASE("neither a suspension nor a stalled reader is taken for a hang, or for test time", "[isolation]") {
  const Simulated node{with_fault(R"("call": "cuLaunchKernel", "delay_milliseconds": 5)")};
  auto stalled = std::async([&] {
    return node.shell(
        "($GPUINFO memtest -q --size 1M --passes 3 --log-calls --hang-timeout 2s 2>&1 >/dev/null; echo $? >&3) 3>&2 | "
        "(sleep 5; cat)");
  });
  const auto started_at = std::chrono::steady_clock::now();
  auto suspended = node.start("memtest --json --size 1M --passes 3 --hang-timeout 2s --log-calls");
  suspended.await_stderr("gpuinfo_invert");
  suspended.signal_all(SIGSTOP);
  const auto stopped_at = std::chrono::steady_clock::now();
  std::this_thread::sleep_for(std::chrono::seconds{3});
  const std::chrono::duration<double> pause = std::chrono::steady_clock::now() - stopped_at;
  suspended.signal_all(SIGCONT);
  const auto resumed = suspended.finish();
  const std::chrono::duration<double> lifetime = std::chrono::steady_clock::now() - started_at;
  CHECK(resumed.exit_code == 0);
  CHECK(resumed.device().at("memtest").at("seconds") < (lifetime - pause).count());
  CHECK(stalled.get().err == "0\n");
}

TEST_CASE("it runs twice at once, with closed stdin, and as nobody", "[isolation]") {
  const Simulated node{"healthy"};
  CHECK(node.shell("$GPUINFO memtest -q <&- & $GPUINFO memtest -q && wait $!").exit_code == 0);
  if (geteuid() != 0) return;
  const Folder folder;
  const auto copy = "cp $GPUINFO " + folder.path() +
                    " && cd $GPUINFO_SIMULATED_MACHINE && cp -rL lib own && mv own/* lib && chmod -R a+rwX . " +
                    folder.path();
  const auto run = node.shell(copy + " && setpriv --reuid=65534 --regid=65534 --clear-groups " + folder / "gpuinfo" +
                              " check -q --skip bench");
  CHECK_THAT(run.out, has("PASS"));
}

TEST_CASE("a silent pipe does not outlast the deadline", "[isolation]") {
  const Folder folder;
  const auto fifo = folder / "silent";
  const auto run = Simulated{"healthy"}.shell("mkfifo " + fifo + "; $GPUINFO compare - --timeout 200ms <>" + fifo);
  CHECK(run.exit_code == 4);
  CHECK_THAT(run.err, has("Out of time"));
}

// Only the workers get SIGCONT. In the parent it could cancel the SIGSTOP that LeakSanitizer waits for at exit.
TEST_CASE("a duration ends also for a worker that is resumed during every step", "[isolation]") {
  const Simulated node{with_fault(R"("call": "cuLaunchKernel", "delay_milliseconds": 10)")};
  auto memtest = node.start("memtest -q --size 1M --duration 300ms");
  std::atomic<unsigned> signals_sent = 0;
  const std::jthread resumer{[&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); std::this_thread::sleep_for(std::chrono::milliseconds{2}))
      signals_sent += memtest.signal_workers(SIGCONT);
  }};
  CHECK(memtest.finish().exit_code == 0);
  CHECK(signals_sent > 0);
}

}  // namespace testing
