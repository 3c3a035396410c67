// Signals mean the same to a job under `run`, and to its caller, as they do without it.

#include <csignal>

#include <fmt/format.h>

#include "cli/watched.hpp"

namespace testing {
namespace {

// A job that prints each delivery of the signal for a second, and then exits with 9.
std::string counting(int signal_number) {
  return fmt::format(R"(run -q -- /bin/sh -c 'trap "echo got" {}; echo ready >&2; )"
                     R"(for i in 1 2 3 4 5 6 7 8 9 10; do /bin/sleep 0.1 & wait; done; exit 9')",
                     signal_number);
}

}  // namespace

TEST_CASE("a signal reaches the job once, whoever else got it", "[run_signals]") {
  enum class Target : std::uint8_t { gpuinfo, group, gpuinfo_and_keeper };
  const Simulated node{"healthy"};
  for (const auto target : {Target::gpuinfo, Target::group, Target::gpuinfo_and_keeper}) {
    for (const int signal_number : {SIGTERM, SIGXCPU, SIGPWR, SIGRTMIN + 3}) {
      INFO("signal " << signal_number << " to target " << static_cast<int>(target));
      Process process{"ulimit -c 0; exec $GPUINFO " + counting(signal_number), node.variables()};
      process.await_stderr("ready");
      if (target == Target::gpuinfo_and_keeper) REQUIRE(process.signal_workers(signal_number) > 0);
      target == Target::group ? process.signal_all(signal_number) : process.signal(signal_number);
      const auto run = process.finish();
      CHECK(run.out == "got\n");
      CHECK(run.exit_code == 9);
    }
  }
}

TEST_CASE("a job that a signal ends still gets its report", "[run_signals]") {
  const Simulated node{"healthy"};
  for (const int signal_number : {SIGTERM, SIGINT}) {
    auto process = node.start("run -- " + scripted("gpu hold=1024 say sleep=60000"));
    process.await_stderr("ready");
    process.signal(signal_number);
    const auto run = process.finish();
    CHECK(run.exit_code == (signal_number == SIGINT ? -SIGINT : 128 + signal_number));
    CHECK_THAT(run.err, has("load_weights"));
  }
}

TEST_CASE("Ctrl-C stops the calling script, unless the job has handled it", "[run_signals]") {
  const Simulated node{"healthy"};
  const auto script_after_interrupt = [&](const std::string& arguments, const std::string& cue) {
    const Folder folder;
    Process script{"exec /bin/bash " + folder.write("script", "$GPUINFO " + arguments + " >&2\necho went on\n"),
                   node.variables()};
    script.await_stderr(cue);
    script.signal_all(SIGINT);
    return script.finish().out;
  };
  CHECK(script_after_interrupt("run -- " + scripted("say sleep=60000"), "ready").empty());
  CHECK(script_after_interrupt("memtest --passes 100000 --size 4M --log-calls", "cuLaunchKernel").empty());
  CHECK(script_after_interrupt(counting(SIGINT), "ready") == "went on\n");
}

TEST_CASE("gpuinfo stops with a job that stops itself, so that the shell gives its prompt", "[run_signals]") {
  const auto run = Simulated{"healthy"}.shell(
      "$GPUINFO run -q -- sh -c 'kill -STOP $$; echo went on' & "
      "until grep -q stopped /proc/$!/status; do sleep 0.05; done; echo stopped; kill -CONT $!; wait $!");
  CHECK(run.out == "stopped\nwent on\n");
  CHECK(run.exit_code == 0);
}

TEST_CASE("a signal to all that have the job's words in their command line reaches the job once", "[run_signals]") {
  const Folder folder;
  folder.write("job", "trap 'echo got' TERM; touch ready; for i in 1 2 3 4 5 6 7 8 9 10; do sleep 0.1 & wait; done");
  const auto run = Simulated{"healthy"}.shell("cd " + folder.path() + R"(; $GPUINFO run -q -- sh $PWD/job &
      until [ -e ready ]; do sleep 0.05; done; sleep 0.2
      kill $(grep -ls "$PWD/jo[b]" /proc/[0-9]*/cmdline | cut -d/ -f3); wait)");
  CHECK(run.out == "got\n");
}

}  // namespace testing
