#include "cli/simulated.hpp"

namespace testing {

TEST_CASE("info gives a pipe a card's whole name", "[inspection]") {
  const std::string name = "NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition";
  CHECK_THAT(Simulated{one_gpu(R"("name": ")" + name + '"')}.table("info").out, has(name.substr(7)));
}

TEST_CASE("info fits a terminal of 80 columns, and needs only NVML", "[inspection]") {
  for (const auto* scenario : {"eight-gpus", "mixed-cards", "mig", "unified-memory", "lost-gpu"}) {
    const auto lines =
        lines_of(Simulated{scenario}.shell("script -qc 'stty cols 80 -onlcr; $GPUINFO --color never' /dev/null").out);
    CHECK_THAT(lines.at(0), has("-simulated"));
    for (std::size_t i = 0; i < lines.size() && (i < 2 || !lines[i].empty()); ++i) CHECK(lines[i].size() <= 80);
  }
  const auto run = Simulated{"eight-gpus"}.json("--log-calls");
  CHECK_THAT(run.err, !has("cuInit"));
  CHECK_THAT(run.err, !has("Clock"));
  const auto gpu = run.device();
  CHECK(gpu.at("utilization_ratio") == 0.98);
  CHECK(gpu.at("temperature_celsius") == 67);
  CHECK(gpu.at("power_watts") == 612);
  CHECK(gpu.at("compute_capability") == "9.0");
}

TEST_CASE("info -v has the theoretical bandwidth and CUDA's limits", "[inspection]") {
  const auto gpu = Simulated{"healthy"}.json("-v").device();
  CHECK(gpu.at("clocks").at("theoretical_bytes_per_second") == 3352.32e9);
  CHECK(gpu.at("multiprocessors").at("count") == 132);
  CHECK(gpu.at("limits").at("block") == Json{1024, 1024, 64});
  CHECK(gpu.at("features").at("half_precision") == true);
  CHECK(gpu.at("unavailable").at("power.fan_ratio") == "not supported");
}

TEST_CASE("either library alone is enough, and neither gives exit 3", "[inspection]") {
  const auto gpu = Simulated{"no-nvml"}.json("").device();
  CHECK(gpu.at("name") == "NVIDIA H100 80GB HBM3");
  CHECK(gpu.at("memory").at("used_bytes").is_null());
  CHECK(Simulated{"no-nvml"}.json("memstat --require-free 1").exit_code == 4);
  CHECK(Simulated{"no-nvml"}.json("memtest").exit_code == 0);
  CHECK(Simulated{R"({"cuda": "absent"})"}.json("").exit_code == 0);
  CHECK(Simulated{R"({"cuda": "absent"})"}.json("memtest").exit_code == 3);

  for (const auto* scenario : {"no-driver", R"({"gpus": []})", "version-mismatch"}) {
    const Simulated node{scenario};
    for (const auto* command : {"info", "devices", "memstat", "memtest", "alloc-test", "stream-test", "bench",
                                saxpy_arguments, "doctor", "check", "check --level passive"}) {
      INFO(scenario << ' ' << command);
      const auto run = node.json(command);
      CHECK(run.exit_code == 3);
      CHECK(run.json().at("status") == "unavailable");
      CHECK_THAT(run.err, has("error: "));
    }
  }
}

TEST_CASE("an unsupported field is null with its reason, and the rest goes on", "[inspection]") {
  const Simulated node{"unsupported-fields"};
  const auto info = node.json("");
  CHECK(info.exit_code == 0);
  CHECK(info.device().at("power_watts").is_null());
  CHECK(info.device().at("unavailable").at("power_watts") == "not supported");
  CHECK(info.device().at("temperature_celsius") == 33);
  CHECK(node.json("memstat").device().at("processes").is_null());
}

TEST_CASE("an old driver's missing functions cost only their fields", "[inspection]") {
  const auto old = Simulated{"old-driver"}.json("memstat");
  CHECK(old.exit_code == 0);
  CHECK(old.device().at("memory").at("reserved_bytes").is_null());
  CHECK(old.device().at("memory").at("used_bytes") == 503316480);
  const auto memory = Simulated{"healthy"}.json("memstat").device().at("memory");
  CHECK(memory.at("reserved_bytes") == 503316480);
  CHECK(memory.at("used_bytes") == 0);
}

TEST_CASE("under WSL the name comes from CUDA, and an unknown size stays unknown", "[inspection]") {
  const auto run = Simulated{"wsl"}.json("memstat");
  CHECK(run.device().at("name") == "NVIDIA GeForce RTX 3090");
  CHECK(run.device().at("processes").at(0).at("name") == "tr\u00e4ning");
  CHECK(run.device().at("processes").at(0).at("used_bytes").is_null());
  CHECK_THAT(run.message("memory.unattributed"), has("WSL"));
  CHECK(Simulated{"spilled"}.json("memstat").status("memory.spill") == "warn");
}

TEST_CASE("oversized process records are read right", "[inspection]") {
  const auto processes = Simulated{"driver-535"}.json("memstat").device().at("processes");
  REQUIRE(processes.size() == 3);
  for (std::uint64_t i = 0; i < 3; ++i) {
    CHECK(processes.at(i).at("pid") == 103 - i);
    CHECK(processes.at(i).at("used_bytes") == (3 - i) * GiB);
  }
}

TEST_CASE("the ledger adds up, with each process once and no context", "[inspection]") {
  const auto run = Simulated{one_gpu(R"("unattributed_bytes": 15138816, "processes": [
      {"pid": 7, "bytes": 1000, "lists": ["compute", "graphics"], "uid": 59999}, {"pid": 8, "bytes": 20000, "lists": ["mps"]}])")}
                       .json("memstat --log-calls");
  const auto gpu = run.device();
  const auto bytes = [&](const char* key) { return gpu.at("memory").at(key).get<std::uint64_t>(); };
  CHECK(bytes("process_bytes") == 21000);
  CHECK(bytes("unattributed_bytes") == 15138816);
  CHECK(bytes("total_bytes") == bytes("reserved_bytes") + 21000 + 15138816 + bytes("free_bytes"));
  CHECK(gpu.at("processes").at(0).at("user") == "root");
  CHECK(gpu.at("processes").at(0).at("command") == "python3 train.py");
  CHECK(gpu.at("processes").at(1).at("kinds") == Json{"compute", "graphics"});
  CHECK(gpu.at("unavailable").at("processes.1.user") == "no such user");
  CHECK(run.json().at("status") == "pass");
  CHECK_THAT(run.err, !has("] cu"));
}

TEST_CASE("a host's PID is never named from an unrelated process here", "[inspection]") {
  const auto gpu = Simulated{"container"}.json("memstat").device();
  CHECK(gpu.at("processes").at(0).at("pid") == 31);
  CHECK(gpu.at("unavailable").at("processes.0.name") == "outside this PID namespace");
  CHECK(gpu.at("processes").at(1).at("name").is_null());
  CHECK(gpu.at("processes").at(2).at("name") == "python3");
}

TEST_CASE("orphaned memory comes with the holders of the device file", "[inspection]") {
  const auto run = Simulated{"orphaned-memory"}.json("memstat");
  CHECK(run.device().at("memory").at("unattributed_bytes") == 30 * GiB);
  CHECK(run.device().at("device_file_holders").at(0).at("pid") == 5001);
  CHECK(run.device().at("unavailable").at("processes.0.name") == "no longer exists");
  CHECK_THAT(run.message("memory.unattributed"), has("5001 (pt_data_worker)"));
}

TEST_CASE("required free memory gates to the byte", "[inspection]") {
  const Simulated node{"healthy"};
  CHECK(node.json("memstat --require-free 85017493504").exit_code == 0);
  CHECK(node.json("memstat --require-free 85017493505").exit_code == 1);
  CHECK(Simulated{"busy"}.json("memstat --require-free 50%").status("memory.required_free") == "fail");
}

TEST_CASE("a watch prints a line of JSON each round, with growth", "[inspection]") {
  const auto lines = lines_of(Simulated{"leaking-job"}.json("memstat --watch 50ms --count 3").out);
  REQUIRE(lines.size() == 3);
  const auto process = [&](std::size_t round) {
    return Json::parse(lines.at(round)).at("devices").at(0).at("processes").at(0);
  };
  CHECK(process(0).at("growth_bytes") == 0);
  CHECK(process(2).at("growth_bytes") > 0);
  CHECK(process(2).at("growth_bytes") ==
        process(2).at("used_bytes").get<std::int64_t>() - process(0).at("used_bytes").get<std::int64_t>());
}

TEST_CASE("a MIG instance answers where its parent may not", "[inspection]") {
  const Simulated node{"mig-container"};
  const auto run = node.json("memstat --require-free 9GiB");
  CHECK(run.exit_code == 0);
  CHECK(run.device().at("unavailable").at("memory.free_bytes") == "no permission");
  const auto instance = run.device().at("mig_instances").at(0);
  CHECK(instance.at("memory").at("free_bytes") == 9984 * MiB);
  CHECK(node.json("memtest -d " + instance.at("uuid").get<std::string>()).device().at("uuid") == instance.at("uuid"));
}

TEST_CASE("integrated memory is the host's, and is labelled so", "[inspection]") {
  for (const auto* scenario : {"unified-memory", "jetson"}) {
    const Simulated node{scenario};
    const auto devices = node.json("memstat").json().at("devices");
    REQUIRE(devices.size() == 1);
    CHECK(devices.at(0).at("memory").at("shared_with_host") == true);
    CHECK(devices.at(0).at("memory").at("free_bytes") == 48 * MiB);
    const auto test = node.json("memtest");
    CHECK(test.exit_code == 0);
    CHECK(test.device().at("memtest").at("tested_bytes") <= 24 * MiB);
    CHECK_THAT(test.message("memtest.coverage"), has("host's RAM"));
  }
}

TEST_CASE("devices joins by UUID where the orders are reversed", "[inspection]") {
  const Simulated node{"mixed-cards"};
  const auto run = node.json("devices");
  CHECK_THAT(run.device(0).at("name"), has("1660"));
  CHECK(run.device(0).at("cuda_ordinal") == 1);
  CHECK(run.device(0).at("rank") == 1);
  CHECK(run.device(1).at("minor_number") == 1);
  CHECK(run.device(1).at("numa_node") == 0);
  CHECK(run.status("devices.order") == "warn");
  CHECK(node.json("devices", {{"CUDA_DEVICE_ORDER", "PCI_BUS_ID"}}).device(0).at("cuda_ordinal") == 0);
  CHECK(node.json("devices --sort rank").device(0).at("index") == 1);
  CHECK(Simulated{"eight-gpus"}.json("devices").status("devices.order") == "pass");
}

TEST_CASE("devices says why a GPU is hidden", "[inspection]") {
  const Simulated node{R"({"gpus": [{"count": 3}]})"};
  const std::map<std::string, std::string> reasons{{"0,2", "does not list it"},
                                                   {"0,-1,1", "\"-1\" is the index of no GPU, so the list ends there"},
                                                   {"", "is empty"},
                                                   {"all", "not an index or a UUID, so it hides every GPU"},
                                                   {"1,1", "appears twice"},
                                                   {"GPU-ffff", "UUID of no GPU"}};
  for (const auto& [mask, reason] : reasons) {
    const auto gpu = node.json("devices", {{"CUDA_VISIBLE_DEVICES", mask}}).device(1);
    CHECK(gpu.at("visible") == false);
    CHECK_THAT(gpu.at("unavailable").at("cuda_ordinal"), has(reason));
  }
  const auto mig = Simulated{"mig"}.json("devices");
  CHECK(mig.device(2).at("mig_instances").at(0).at("cuda_ordinal") == 0);
  CHECK_THAT(mig.message("devices.visible", 0), has("MIG mode"));
}

TEST_CASE("pick prints usable GPUs, or nothing and exit 1", "[inspection]") {
  const Simulated node{"eight-gpus"};
  const auto all = node.json("");
  const auto uuid = [&](std::size_t index) { return all.device(index).at("uuid").get<std::string>(); };
  CHECK(node.table("devices --pick 2 --min-free 60GiB").out == uuid(3) + ',' + uuid(4) + '\n');
  CHECK(node.table("devices --pick 1 --sort free").out == uuid(4) + '\n');
  CHECK(node.table("devices --pick 1", {{"CUDA_VISIBLE_DEVICES", "6"}}).out == uuid(6) + '\n');
  for (const auto& run :
       {node.table("devices --pick 6 --min-free 60GiB"), Simulated{"exclusive"}.table("devices --pick 1")}) {
    CHECK(run.exit_code == 1);
    CHECK(run.out.empty());
    CHECK_THAT(run.err, has("can be used"));
  }
}

TEST_CASE("a GPU that left the driver's list is missed", "[inspection]") {
  const Simulated node{"missing-gpu"};
  CHECK(node.json("devices").status("node.gpu_count") == "warn");
  CHECK(node.json("devices --expect-gpus 3").exit_code == 1);
}

TEST_CASE("pick passes over a GPU that needs a reset", "[inspection]") {
  const Simulated node{"needs-reset"};
  CHECK(node.json("devices --pick 2").exit_code == 1);
  CHECK(node.json("devices --pick 1").json().at("picked").at(0) == node.json("").device(0).at("uuid"));
}

TEST_CASE("info marks a GPU whose counters show a fault, and claims no more for the others", "[inspection]") {
  const Simulated node{"needs-reset"};
  CHECK(node.json("info").status("info.fault", 0) == "absent");
  CHECK(node.json("info").status("info.fault", 1) == "warn");
  CHECK(node.table("info").exit_code == 0);
  CHECK_THAT(node.table("info").out, has("FAULT"));
  for (const auto* fault : {R"("remap_pending": true)", R"("remap_failed": true)", R"("recovery_action": 1)"})
    CHECK(Simulated{one_gpu(fault)}.json("info").status("info.fault") == "warn");
  CHECK_THAT(Simulated{one_gpu(R"("corrected_errors": 5, "correctable_remaps": 1)")}.table("-q").out,
             has("PASS: 1 GPU answered."));
}

TEST_CASE("the ledgers of eight GPUs fit a screen", "[inspection]") {
  const Simulated node{"eight-gpus"};
  CHECK(lines_of(node.table("memstat").out).size() <= 24);
  CHECK_THAT(node.table("memstat -q --require-free 1G -d 0,7").out, has("at least 7.67 GiB"));
  CHECK(lines_of(node.table("memstat -v").out).size() > 64);
}

}  // namespace testing
