// The job comes first: under `run` it behaves as it does alone.

#include "cli/watched.hpp"

namespace testing {

TEST_CASE("the job keeps its streams, arguments and exit code", "[run_process]") {
  const Simulated node{"healthy"};
  const auto piped = node.shell("echo in | $GPUINFO run -q -- sh -c 'cat; echo err >&2; exit 5'");
  CHECK(piped.exit_code == 5);
  CHECK(piped.out == "in\n");
  CHECK_THAT(piped.err, Catch::Matchers::StartsWith("err\nFAIL: The job exited with 5"));
  CHECK(node.shell("$GPUINFO run -- echo --help -- -v '' run").out == "--help -- -v  run\n");
  CHECK(node.shell("$GPUINFO -q run --top 3 echo --json").out == "--json\n");
  CHECK(Json::parse(node.shell("$GPUINFO run --json -- echo a b").err).at("job").at("command") ==
        Json{"echo", "a", "b"});
  CHECK(node.table("run").exit_code == 2);
  CHECK(node.table("run -- /no/such/program").exit_code == 127);
  CHECK(node.table("run -- /etc/passwd").exit_code == 126);
}

TEST_CASE("the job inherits the descriptors and signal settings that it would have alone", "[run_process]") {
  const Simulated node{"healthy"};
  for (const std::string probe : {"ls /proc/self/fd 7</dev/null <&-", "grep -E 'Sig(Ign|Blk)' /proc/self/status"}) {
    for (const std::string setting : {"", "trap '' INT PIPE; "}) {
      const auto watched = setting + "$GPUINFO run -- ";
      CHECK(node.shell(watched + probe).out == node.shell(setting + probe).out);
    }
  }
}

TEST_CASE("the tracer does not change what dlsym means", "[run_process]") {
  const auto job = scripted("probe gpu hold=1");
  CHECK(Watched{job}.job_output == "none\n");
  // RTLD_NEXT from the program finds the tracer's dlsym, and from the tracer it would find glibc's.
  CHECK(Watched{scripted("next")}.job_output == "same\n");
}

TEST_CASE("no failure of gpuinfo or of NVML changes the job's result", "[run_process]") {
  for (const auto& scenario :
       {std::string{"no-driver"}, std::string{"no-gpu"}, with_fault(R"("call": "nvmlInit_v2", "hang": true)")}) {
    const Watched run{Simulated{scenario}, "", "echo done"};
    CHECK(run.exit_code == 0);
    CHECK(run.job_output == "done\n");
    CHECK(run.status("run.outside_view") == "warn");
  }
  CHECK(Watched{Simulated{"no-nvml"}, "", scripted("gpu spike=1024")}.device().at("peak_requested_bytes") == MiB);
  const Simulated node{"healthy"};
  CHECK(node.shell("$GPUINFO run --timeout 1ms -- sleep 0.2").exit_code == 0);
  CHECK(node.shell("TMPDIR=/no/such $GPUINFO run --max-peak 1KiB -- " + scripted("gpu spike=2")).exit_code == 1);
  const auto no_room = node.shell("ulimit -f 100; $GPUINFO run -- echo done");
  CHECK(no_room.out == "done\n");
  CHECK_THAT(no_room.err, has("No temporary folder"));
}

TEST_CASE("a job goes on when gpuinfo is killed, and nothing is left behind", "[run_process]") {
  const Folder folder;
  const auto run = Simulated{"healthy"}.shell("cd " + folder.path() +
                                              "; mkdir tmp; TMPDIR=$PWD/tmp $GPUINFO run -- sh -c 'touch started; " +
                                              scripted("gpu sleep=300 churn=60000") +
                                              " && /bin/echo done' & until [ -e started ]; do sleep 0.02; done; kill "
                                              "-KILL $!; until rmdir tmp 2>/dev/null; do sleep 0.05; done");
  CHECK(run.out == "done\n");
  CHECK(run.err.find("preload") == std::string::npos);
}

TEST_CASE("the job's environment has nothing of the tracer that it could save", "[run_process]") {
  const Simulated node{"healthy"};
  for (const std::string setting :
       {"", "LD_PRELOAD=libm.so.6 ASAN_OPTIONS=verify_asan_link_order=1:a=b ", "ASAN_OPTIONS= "}) {
    const auto probe = "env " + setting + "sh -c 'env | grep -E \"^(LD_PRELOAD|ASAN_OPTIONS)=\" | sort'";
    CHECK(node.shell("$GPUINFO run -- " + probe).out == node.shell(probe).out);
  }
}

}  // namespace testing
