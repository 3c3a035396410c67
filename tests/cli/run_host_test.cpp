#include "cli/python_job.hpp"

namespace testing {
namespace {

std::uint64_t host_peak_of(const std::string& script) {
  return python(script).json().at("job").at("peak_host_bytes");
}

}  // namespace

TEST_CASE("host memory is summed over processes, with shared pages once and no spike missed", "[run_host]") {
  const auto spike = host_peak_of("bytearray(b\"x\") * (200 << 20)");
  CHECK(spike > 200 * MiB);
  CHECK(spike < 300 * MiB);

  const auto together = host_peak_of(R"(import os, time
shared = bytearray(b"x") * (200 << 20)
for _ in range(3):
    if os.fork() == 0:
        own = bytearray(b"x") * (50 << 20)
        break
time.sleep(5))");
  CHECK(together > 350 * MiB);
  CHECK(together < 500 * MiB);
}

TEST_CASE("a child that is starting a program or ending does not count its parent's memory again", "[run_host]") {
  const std::string hold = "import os, time\nheld = bytearray(b\"x\") * (200 << 20)\nend = time.time() + 2\n";
  CHECK(host_peak_of(hold + R"(while time.time() < end: os.waitpid(os.posix_spawn("/bin/true", ["true"], {}), 0))") <
        300 * MiB);
  CHECK(host_peak_of(hold + "while time.time() < end: os.waitpid(os.fork() or os._exit(0), 0)") < 300 * MiB);
}

TEST_CASE("steady growth on the host is a warning, with its rate", "[run_host]") {
  const auto run = python(R"(import time, torch
tensor, kept = torch.empty(1), []
for _ in range(160):
    kept.append(bytearray(b"x") * (1 << 20))
    torch.empty(1)
    time.sleep(0.05))");
  CHECK_THAT(run.message("run.host_memory"), has("grew steadily"));
  CHECK(run.json().at("host_memory").at("growth_bytes_per_second") < 25 * MiB);
  CHECK(run.json().at("host_memory").at("growth_bytes_per_second") > MiB);
}

TEST_CASE("a few seconds of growth in which tensors are made in bursts are taken for a warm-up", "[run_host]") {
  const std::string script = R"(import time, torch
tensor, kept = torch.empty(1), []
for moment in range(160):
    kept.append(bytearray(b"x") * (1 << 20))
    for _ in range(50 if moment == 100 else moment % 20 == 0): torch.empty(1)
    time.sleep(0.05)
torch.empty(1))";
  for (const auto* options : {"", "--guard"}) CHECK(python(script, {}, options).status("run.host_memory") == "absent");
}

TEST_CASE("a job's death is put down to the OOM killer only if its cgroup's count rose", "[run_host]") {
  const auto after = [](const std::string& kills, const std::string& end) {
    const Folder root;
    for (const auto* folder : {"proc/self", "sys/fs/cgroup/job"}) std::filesystem::create_directories(root / folder);
    root.write("proc/self/cgroup", "0::/job\n");
    root.write("proc/vmstat", "oom_kill 1\n");
    const auto events = root.write("sys/fs/cgroup/job/memory.events", "oom 7\noom_kill 2\n");
    return Watched{Simulated{"healthy"}, "--host-root " + root.path(),
                   "sh -c 'echo oom_kill 9 >" + (root / "proc/vmstat") + "; echo oom_kill " + kills + " >" + events +
                       "; " + end + "'"};
  };
  const auto killed = after("3", "kill -9 $$");
  CHECK(killed.exit_code == 137);
  CHECK(killed.json().at("job").at("oom_killed") == true);
  CHECK_THAT(killed.json().at("verdict"), has("OOM killer"));
  CHECK_THAT(after("3", "exit 1").message("run.host_memory"), has("OOM killer"));
  CHECK(after("2", "kill -9 $$").json().at("job").at("oom_killed") == false);
  CHECK(after("3", "sleep 5; exit 124").json().at("job").at("oom_killed") == false);
  CHECK(after("3", "exit 0").json().at("job").at("oom_killed") == false);
}

}  // namespace testing
