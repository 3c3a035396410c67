#include "cli/watched.hpp"

namespace testing {
namespace {

std::size_t job_line_with(const std::string& remark) {
  const auto lines = lines_of(read_file("tests/jobs/scripted_job.cpp"));
  const auto found =
      std::ranges::find_if(lines, [&](const std::string& line) { return line.ends_with("// " + remark); });
  return static_cast<std::size_t>(found - lines.begin()) + 1;
}

std::pair<std::uint64_t, std::uint64_t> peak_and_end_of(const std::string& steps) {
  const auto gpu = Watched{scripted(steps)}.device();
  return {gpu.at("peak_requested_bytes"), gpu.at("requested_bytes")};
}

std::pair<std::uint64_t, std::uint64_t> mebibytes(std::uint64_t peak, std::uint64_t end) {
  return {peak * MiB, end * MiB};
}

}  // namespace

TEST_CASE("a spike is seen to the byte, however the program found the driver", "[run]") {
  for (const auto* job : {"scripted_job dlsym", "scripted_job lookup", "linked_job linked", "linked_job dlsym"}) {
    INFO(job);
    const Watched run{built_job(job) + " gpu hold=3 spike=20001 hold=5 hold=7 free"};
    CHECK(run.exit_code == 0);
    CHECK(run.json().at("status") == "pass");
    CHECK(run.device().at("peak_requested_bytes") == 20004 * 1024);
    CHECK(run.device().at("requested_bytes") == 8 * 1024);
    CHECK(run.device().at("sites").at(0).at("function") == "use_scratch");
    CHECK_FALSE(run.left_files);
    CHECK_FALSE(run.left_processes);
  }
}

TEST_CASE("a driver behind a forwarding libcuda, as under WSL, is traced too", "[run]") {
  const Simulated node{"healthy"};
  const Folder folder;
  const auto libraries = node.variables().at("LD_LIBRARY_PATH");
  const auto real = folder / "libcuda.so.1.1";
  std::filesystem::copy_file(libraries.substr(0, libraries.find(':')) + "/libcuda.so.1", real);
  const Watched run{
      node, "",
      "env LD_LIBRARY_PATH=" + built_job("wsl") + " REAL_DRIVER=" + real + " " + scripted("gpu hold=3 spike=2000")};
  CHECK(run.status("run.driver_view") == "absent");
  CHECK(run.device().at("peak_requested_bytes") == 2003 * 1024);
}

TEST_CASE("sites have their lines where there is debug information", "[run]") {
  const auto sites = Watched{scripted("gpu hold=1024 spike=4096 hold=1024 spike=8192")}.device().at("sites");
  REQUIRE(sites.size() == 2);
  CHECK(sites[0].at("line") == job_line_with("scratch"));
  CHECK(sites[0].at("peak_bytes") == 8 * MiB);
  CHECK(sites[1].at("line") == job_line_with("weights"));
  CHECK(sites[1].at("end_blocks") == 2);
  CHECK(Watched{built_job("linked_job") + " linked gpu hold=1"}.device().at("sites").at(0).at("site") ==
        "load_weights (linked_job)");
}

TEST_CASE("each kind of allocation is counted for as long as it lives", "[run]") {
  CHECK(peak_and_end_of("gpu async=4096 free-async async=1024") == mebibytes(4, 1));
  CHECK(peak_and_end_of("gpu managed=2048 pitched=1024 free") == mebibytes(3, 2));
  CHECK(peak_and_end_of("gpu map=4096 spike=1024 unmap=4096 spike=2048") == mebibytes(5, 0));
  CHECK(peak_and_end_of("gpu hold=4096 release gpu hold=1024") == mebibytes(4, 1));
  CHECK(peak_and_end_of("gpu gpu hold=4096 release hold=1024") == mebibytes(5, 5));
}

TEST_CASE("the peak is exact over threads, fork, exec and killed processes", "[run]") {
  CHECK(peak_and_end_of("gpu threads=8") == mebibytes(8, 8));
  CHECK(peak_and_end_of("gpu hold=1024 fork=1 spike=4096 spike=2048") == mebibytes(5, 1));
  CHECK(peak_and_end_of("gpu hold=4096 exec gpu hold=1024 free") == mebibytes(4, 4));
  for (const std::string end : {"exit=0", "signal=9", "say"})
    CHECK(peak_and_end_of("gpu fork=2 hold=8192 " + end + " spike=6144") == mebibytes(8, 8));

  const Watched killed{scripted("gpu hold=1024 spike=8192 signal=9")};
  CHECK(killed.exit_code == 137);
  CHECK(killed.json().at("job").at("signal") == 9);
  CHECK(killed.device().at("peak_requested_bytes") == 9 * MiB);
}

TEST_CASE("a long job keeps its peak, its owners and the count of its failures", "[run]") {
  const auto gpu = Watched{scripted("gpu hold=1024 churn=1000 spike=8192 refusals=5000 churn=210000")}.device();
  CHECK(gpu.at("peak_requested_bytes") == 9 * MiB);
  CHECK(gpu.at("sites").at(0).at("peak_bytes") == 8 * MiB);
  CHECK(gpu.at("out_of_memory_count") == 5000);
}

TEST_CASE("each GPU is known by its UUID, whatever the job calls it", "[run]") {
  const Simulated node{"two-gpus"};
  const Variables swapped{{"CUDA_VISIBLE_DEVICES", "1,0"}, {"CUDA_DEVICE_ORDER", "PCI_BUS_ID"}};
  const auto job = scripted("gpu=0 hold=1024 gpu=1 hold=2048");
  const Watched run{node, "", job, swapped};
  CHECK(run.device(0).at("index") == 0);
  CHECK(run.device(0).at("peak_requested_bytes") == 2 * MiB);
  CHECK(run.device(1).at("peak_requested_bytes") == MiB);
  CHECK(Watched{node, "-d 1", job, swapped}.json().at("devices").size() == 1);
  CHECK(Watched{node, "-d 7", "echo started"}.job_output.empty());
}

TEST_CASE("a refused request gets its cause", "[run]") {
  const auto failure_of = [](const Watched& run) { return run.device().at("out_of_memory").back(); };
  const Watched leak{scripted("gpu fill=1024 exit=1")};
  CHECK(failure_of(leak).at("diagnosis") == "leak");
  CHECK(failure_of(leak).at("requested_bytes") == MiB);
  CHECK(failure_of(leak).at("live_bytes") == 32 * MiB);
  CHECK_THAT(leak.json().at("verdict"), has("GPU 0 ran out of memory: a leak, at "));
  CHECK(failure_of(Watched{scripted("gpu hold=1024 hold=999999999")}).at("diagnosis") == "one_request");
  CHECK(failure_of(Watched{scripted("gpu hold=20000 spike=15000")}).at("diagnosis") == "unknown");

  const auto* neighbour = R"("processes": [{"pid": 4000001, "bytes": 83000000000, "name": "hog"}])";
  const Watched crowded{Simulated{one_gpu(neighbour)}, "", scripted("gpu hold=1024 hold=4000000")};
  CHECK(failure_of(crowded).at("diagnosis") == "other_processes");
  CHECK_THAT(crowded.message("run.out_of_memory"), has("hog (PID 4000001"));
  const Watched no_context{Simulated{with_fault(R"("call": "cuDevicePrimaryCtxRetain", "result": 2)", neighbour)}, "",
                           scripted("gpu")};
  CHECK_THAT(no_context.message("run.out_of_memory"), has("a CUDA context") && has("hog"));
}

TEST_CASE("steady growth is a leak, and setting up is none", "[run]") {
  CHECK(Watched{scripted("gpu drip=40")}.status("run.leak") == "warn");
  CHECK(Watched{scripted("gpu drip=10 sleep=1500")}.status("run.leak") == "absent");
}

TEST_CASE("the view from outside has the job's total and its neighbours", "[run]") {
  const Watched run{Simulated{"busy"}, "",
                    "sh -c '" + scripted("gpu hold=2048 sleep=1500 & ") + scripted("gpu hold=1024 sleep=1500; wait'")};
  CHECK(run.device().at("peak_used_bytes") == 3 * MiB);
  CHECK(run.device().at("processes").size() == 2);
  CHECK_FALSE(run.device().at("neighbours").empty());
  CHECK(run.device().at("ledger").at("total_bytes") == 3 * MiB);

  auto container = Json::parse(standin::read_scenario("container"));
  container["pid_offset"] = 5'000'000;
  const Watched hidden{Simulated{container.dump()}, "--max-peak 2MiB", scripted("gpu hold=1024 sleep=1500")};
  CHECK(hidden.exit_code == 0);
  CHECK(hidden.device().at("peak_used_bytes").is_null());
  CHECK(hidden.device().at("neighbours").empty());
  CHECK(hidden.status("run.outside_view") == "warn");
}

TEST_CASE("--pid samples a job that is already running", "[run]") {
  const Simulated node{"healthy"};
  const auto attach = [&](const std::string& options) {
    return node.shell(scripted("gpu hold=4096 sleep=1500 & $GPUINFO run --json -o - --pid $! ") + options +
                      "; code=$?; wait; exit $code");
  };
  const auto run = attach("");
  CHECK(run.exit_code == 0);
  CHECK(run.device().at("peak_used_bytes") == 4 * MiB);
  CHECK(run.device().at("peak_requested_bytes").is_null());
  CHECK(attach("--max-peak 1MiB").exit_code == 1);
  CHECK(attach("--max-peak 1GiB").exit_code == 4);
  CHECK(node.table("run --pid 99999999").exit_code == 2);
}

TEST_CASE("--max-peak passes only what it has measured", "[run]") {
  const Simulated node{"healthy"};
  const auto gate = [&](const std::string& command) { return Watched{node, "--max-peak 4MiB", command}.exit_code; };
  CHECK(gate(scripted("gpu spike=4096")) == 0);
  CHECK(gate(scripted("gpu spike=4097")) == 1);
  CHECK(gate(scripted("gpu spike=99999")) == 1);
  CHECK(gate(scripted("gpu spike=4097 exit=7")) == 7);
  CHECK(gate(scripted("gpu")) == 0);
  CHECK(gate("true") == 4);
  CHECK(gate(built_job("static_job")) == 4);
  const Folder folder;
  const auto gate_after = [&](const std::string& step) {
    return gate("sh -c '" + scripted("gpu spike=1; ") + step + "'");
  };
  for (const std::string program : {"srun", "qsub", "bsub", "ray", "nvidia-modprobe"}) {
    std::filesystem::create_symlink("/bin/true", folder / program);
    CHECK(gate_after("env -i " + folder / program) == (program == "nvidia-modprobe" ? 0 : 4));
  }
  const auto over_limit = scripted("gpu spike=8192");
  CHECK(gate_after("env -u LD_PRELOAD " + over_limit) == 1);
  CHECK(gate_after("LD_PRELOAD=libm.so.6 " + over_limit) == 1);
  CHECK(gate_after(R"(awk "BEGIN { system(\")" + over_limit + R"(\") }")") == 1);
  CHECK(gate_after("rm -r $TMPDIR/*; " + over_limit) == 4);
  CHECK(gate_after("rm -r $TMPDIR/*; " + scripted("gpu hold=8192 sleep=1500")) == 1);
  CHECK(gate("sh -c '" + scripted("sleep=300 gpu spike=8192 &'")) == 1);
  CHECK(Watched{Simulated{"no-driver"}, "--max-peak 4MiB", "true"}.exit_code == 4);
}

TEST_CASE("a saved recording is private, and snapshot reads the same from it", "[run]") {
  const Folder folder;
  const auto file = folder / "job.gpuinfo";
  const Watched run{Simulated{"busy"}, "--save " + file, scripted("gpu hold=100 sleep=300 fill=1024 exit=2")};
  CHECK(std::filesystem::status(file).permissions() ==
        (std::filesystem::perms::owner_read | std::filesystem::perms::owner_write));
  const auto later = run_gpuinfo("snapshot --json " + file, {});
  CHECK(later.json().at("job") == run.json().at("job"));
  CHECK(later.device() == run.device());
  CHECK(run_gpuinfo("snapshot --max-peak 1MiB " + file, {}).exit_code == 1);
  CHECK(run_gpuinfo("snapshot " + file + " --baseline " + file, {}).exit_code == 0);

  const auto blind = folder / "blind.gpuinfo";
  CHECK(Watched{Simulated{"no-driver"}, "--save " + blind, "true"}.exit_code == 0);
  CHECK(run_gpuinfo("snapshot --json " + blind + " " + blind, {}).json().at("status") == "warn");

  const auto bytes = read_file(file);
  for (std::size_t size = 18; size < bytes.size(); size += bytes.size() / 15)
    CHECK_THAT(run_gpuinfo("snapshot " + folder.write("cut", bytes.substr(0, size)), {}).err, has("damaged"));
  CHECK_THAT(run_gpuinfo("snapshot " + folder.write("later", "gpuinfo recording 3\n"), {}).err, has("later gpuinfo"));
  for (std::size_t at = 18; at < bytes.size(); at += at < 36 ? 1 : bytes.size() / 15) {
    auto flipped = bytes;
    flipped[at] = static_cast<char>(flipped[at] ^ (1 << (at % 7)));
    CHECK(run_gpuinfo("snapshot " + folder.write("flipped", flipped), {}).exit_code == 2);
  }
}

TEST_CASE("a recording of format 1 from a real job still opens, with all three views", "[run]") {
  const auto run = run_gpuinfo("snapshot --json tests/data/recordings/1/leak.gpuinfo", {});
  CHECK(run.json().at("job").at("exit_code") == 1);
  const auto gpu = run.device();
  CHECK(gpu.at("ledger").at("total_bytes") == 85001764864);
  CHECK(run_gpuinfo("snapshot --device-memory 40GiB tests/data/recordings/1/leak.gpuinfo", {}).exit_code == 1);
  CHECK(gpu.at("out_of_memory").back().at("live_bytes") == 84358203392);
  CHECK(gpu.at("pytorch").at("peak_requested_bytes") == 79512019000);
  const auto failure = gpu.at("pytorch").at("out_of_memory").at(0);
  CHECK(failure.at("diagnosis") == "leak");
  CHECK(failure.at("line") == 12);
}

TEST_CASE("a watch of memstat remembers the peak of a process that has died", "[run]") {
  const auto watch =
      Simulated{"healthy"}.shell(scripted("gpu hold=1024 sleep=700 hold=8192 sleep=700 free sleep=700 & ") +
                                 "$GPUINFO memstat --json --watch 100ms --count 35");
  const auto process = Json::parse(lines_of(watch.out).back()).at("watched_processes").at(0);
  CHECK(process.at("peak_bytes") == 9 * MiB);
  CHECK(process.at("last_used_bytes") == MiB);
  CHECK(process.at("ended") == true);
}

}  // namespace testing
