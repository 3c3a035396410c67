// NVLinks, the fabric, the topology, and the kinds of node that must not raise an alarm.

#include <fmt/format.h>

#include "cli/simulated.hpp"

namespace testing {
namespace {

constexpr const char* on_switch = R"("nvlinks": 18, "active_nvlinks": 18, "fabric_state": 3)";

Outcome check_node(const std::string& gpus, const std::string& top = "") {
  return Simulated{fmt::format(R"({{"gpus": [{}]{}{}}})", gpus, top.empty() ? "" : ", ", top)}.json(
      "check --level passive");
}

std::string link_status(const std::string& name, int count, int links, int active, const std::string& more = "") {
  return check_node(fmt::format(R"({{"name": "NVIDIA {}", "count": {}, "nvlinks": {}, "active_nvlinks": {}{}}})", name,
                                count, links, active, more))
      .status("health.nvlink", 0);
}

Outcome check_switched(const std::string& more, const std::string& top = "") {
  return check_node(fmt::format("{{{}, {}}}", on_switch, more), top);
}

}  // namespace

TEST_CASE("links that a baseboard wires have to be up", "[links]") {
  CHECK(link_status("H100 80GB HBM3", 8, 18, 0) == "fail");
  CHECK(link_status("H100 80GB HBM3", 8, 18, 17) == "warn");
  CHECK(link_status("A100-SXM4-80GB", 8, 12, 10) == "warn");
  CHECK(link_status("H800", 8, 18, 6) == "warn");
  CHECK(link_status("Unheard Of", 8, 36, 30, R"(, "fabric_state": 3)") == "warn");
}

TEST_CASE("links that are down by design raise no alarm", "[links]") {
  CHECK(link_status("A100 80GB PCIe", 4, 12, 0) == "skip");
  CHECK(link_status("GeForce RTX 3090", 2, 4, 0) == "skip");
  CHECK(link_status("GH200 480GB", 1, 18, 0) == "skip");
  CHECK(link_status("H100 80GB HBM3", 1, 18, 0, R"(, "virtualization": 1)") == "skip");
  CHECK(link_status("H100 80GB HBM3", 8, 18, 0, R"(, "mig": true, "fabric_state": 2)") == "skip");
  CHECK(link_status("H100 NVL", 2, 18, 12) == "pass");
  CHECK(link_status("H800", 8, 18, 8, R"(, "fabric_state": 3)") == "pass");
  CHECK(link_status("A800-SXM4-80GB", 8, 12, 8) == "pass");
  CHECK(link_status("B200", 8, 18, 2, R"(, "sleeping_nvlinks": 16, "fabric_state": 3)") == "pass");
}

TEST_CASE("a card's links are judged against identical cards with a bridge", "[links]") {
  const auto beside_bridged = [](int active) {
    constexpr auto card = R"({{"name": "NVIDIA A100 80GB PCIe", "count": {}, "nvlinks": 12, "active_nvlinks": {}}})";
    return check_node(fmt::format(card, 2, active) + ',' + fmt::format(card, 4, 12)).status("health.nvlink", 0);
  };
  CHECK(beside_bridged(12) == "pass");
  CHECK(beside_bridged(8) == "warn");
  CHECK(beside_bridged(0) == "skip");
}

TEST_CASE("link errors are read from the counters of each generation", "[links]") {
  for (const auto* major : {"9", "10"}) {
    const auto generation = fmt::format(R"("major": {}, )", major);
    CHECK(check_switched(generation + R"("nvlink_recoveries": 0)").status("health.nvlink") == "pass");
    CHECK(check_switched(generation + R"("nvlink_recoveries": 2)").status("health.nvlink") == "warn");
  }
  CHECK(check_switched(R"("major": 10, "failed_nvlink_recoveries": 1)").status("health.nvlink") == "fail");
  const Simulated under_load{one_gpu(fmt::format(R"({}, "under_load": {{"nvlink_recoveries": 1}})", on_switch))};
  CHECK(under_load.json("check --skip bench").status("health.nvlink") == "fail");
}

TEST_CASE("the fabric's health counts, as far as the driver tells it", "[links]") {
  const auto fabric = [](const std::string& more, const std::string& top = "") {
    return check_switched(more, top).status("health.fabric");
  };
  CHECK(fabric(R"("fabric_health_mask": 0)") == "pass");
  CHECK(fabric(R"("fabric_health_mask": 426, "fabric_health_summary": 1)") == "pass");  // 0x1aa
  for (const unsigned mask : {0xa9U, 0xa6U, 0x9aU, 0x6aU, 0x5aaU})
    CHECK(fabric(fmt::format(R"("fabric_health_mask": {})", mask)) == "fail");
  CHECK(fabric(R"("fabric_health_summary": 2)") == "fail");
  CHECK(fabric(R"("fabric_health_summary": 3)") == "warn");
  CHECK(fabric(R"("fabric_status": 999)") == "fail");
  CHECK(fabric(R"("fabric_health_mask": 169)", R"("version": "550.54.15")") == "fail");
  CHECK(fabric(R"("fabric_health_mask": 169)", R"("version": "535.54.03")") == "pass");
  CHECK(fabric(R"("fabric_status": 999)", R"("version": "535.54.03")") == "fail");
}

TEST_CASE("registration with the fabric may take a while, but not for ever", "[links]") {
  const std::string registering = R"({"nvlinks": 18, "active_nvlinks": 18, "fabric_state": 2})";
  CHECK(check_node(registering, R"("host_files": {"/proc/uptime": "40.0 40.0"})").status("health.fabric") == "warn");
  CHECK(check_node(registering).status("health.fabric") == "fail");
}

TEST_CASE("the newer memory flags and recovery actions are judged", "[links]") {
  for (const auto* flag : {"unrepairable_memory", "channel_repair_pending", "tpc_repair_pending"})
    CHECK(check_node(fmt::format(R"({{"{}": true}})", flag)).status("health.repair") == "fail");
  CHECK(check_node("{}").status("health.repair") == "pass");
  CHECK(check_node(R"({"refuses": {"RepairStatus": 13, "UnrepairableMemoryFlag": 13}})").status("health.repair") ==
        "skip");
  for (const auto& [action, status] : {std::pair{3, "warn"}, {4, "fail"}, {5, "warn"}, {6, "fail"}, {7, "fail"}})
    CHECK(check_node(fmt::format(R"({{"recovery_action": {}}})", action)).status("health.recovery") == status);
  CHECK(Simulated{one_gpu(R"("inforom_corrupt": true)")}.json("check --skip bench").status("health.inforom") == "warn");
}

TEST_CASE("a card that gives only margins still has its temperature limits", "[links]") {
  const auto at = [](int celsius) {
    return check_node(fmt::format(R"({{"celsius": {}, "refuses": {{"TemperatureThreshold": 3}}}})", celsius))
        .status("health.temperature");
  };
  CHECK(at(60) == "pass");
  CHECK(at(90) == check_node(R"({"celsius": 90})").status("health.temperature"));
  CHECK(at(90) != "pass");
}

TEST_CASE("the topology names each pair's path, and each GPU's CPUs", "[links]") {
  const Simulated node{R"({"gpus": [{"nvlinks": 12, "active_nvlinks": 12, "nvlink_peers": [1], "pcie_switch": 0},
                                    {"nvlinks": 12, "active_nvlinks": 12, "nvlink_peers": [0]}, {"pcie_switch": 0},
                                    {"numa_node": 1, "memory_numa_node": 4}]})"};
  const auto run = node.json("devices --topology");
  const auto paths_of = [&](std::size_t gpu) {
    std::string paths;
    for (const auto topology = run.device(gpu).at("topology"); const auto& each : topology.at("connections"))
      paths += each.at("path").get<std::string>() + ' ';
    return paths;
  };
  CHECK(paths_of(0) == "NV12 PIX SYS ");
  CHECK(paths_of(1) == "NV12 NODE SYS ");
  CHECK(run.device(3).at("topology").at("cpu_affinity") == "48-95");
  CHECK(run.device(3).at("topology").at("numa_affinity") == "1");
  CHECK(run.device(3).at("topology").at("memory_numa_node") == 4);
  CHECK(run.device(0).at("topology").at("memory_numa_node").is_null());
  CHECK_THAT(unwrapped(node.table("devices --topology").out), has("X NV12 PIX SYS 0-47 0"));
  CHECK_THAT(unwrapped(Simulated{"eight-gpus"}.table("devices --topology -d 0,7").out), has("NV18 X 48-95 1"));
  CHECK(Simulated{with_fault(R"("call": "nvmlDeviceGetTopology*", "result": 999)", R"("count": 2)")}
            .json("devices --topology")
            .exit_code == 4);
}

TEST_CASE("page cache and an idle MPS server are no job, but a job beside them is", "[links]") {
  const auto idle = [](const std::string& card, const std::string& top = "") {
    return Simulated{one_gpu(card, top)}.json("check --level passive --require-idle").status("health.idle");
  };
  const auto grace_hopper =
      fmt::format(R"("name": "NVIDIA GH200 480GB", "memory_numa_node": 1, "unattributed_bytes": {})", 20 * GiB);
  const auto cache_of = [](std::uint64_t bytes) {
    return fmt::format(R"("host_files": {{"/sys/devices/system/node/node1/meminfo": "Node 1 FilePages: {} kB\n"}})",
                       bytes / 1024);
  };
  CHECK(idle(grace_hopper, cache_of(20 * GiB)) == "pass");
  CHECK(idle(grace_hopper, cache_of(10 * GiB)) == "fail");
  const std::string server = R"("processes": [{"pid": 9, "bytes": 31457280, "name": "nvidia-cuda-mps"})";
  CHECK(idle(server + ']') == "pass");
  CHECK(idle(server + R"(, {"pid": 10, "bytes": 31457280, "lists": ["mps"]}])") == "fail");
}

TEST_CASE("a GPU without the links of its like is not excused", "[links]") {
  const auto first_of = [](const char* name, const std::string& first, const std::string& second) {
    constexpr auto node =
        R"({{"name": "{0}", {1}}}, {{"name": "{0}", {2}}}, {{"name": "{0}", "count": 6, "nvlinks": 12, "active_nvlinks": 12}})";
    return check_node(fmt::format(node, name, first, second)).status("health.nvlink", 0);
  };
  CHECK(first_of("NVIDIA H100 80GB HBM3", R"("nvlinks": 0)", R"("nvlinks": 0)") == "warn");
  CHECK(first_of("NVIDIA GH200 480GB", R"("nvlinks": 12)", R"("nvlinks": 0)") == "warn");
  CHECK(first_of("NVIDIA A100-SXM4-80GB", R"("nvlinks": 12)", R"("mig": true)") == "fail");

  const Simulated beside_mig{R"({"gpus": [{"count": 3, "nvlinks": 18, "active_nvlinks": 12}, {"mig": true}]})"};
  CHECK(beside_mig.json("check --level passive").status("health.nvlink", 0) == "pass");
  CHECK(beside_mig.json("check --level passive -d 0").status("health.nvlink", 0) == "skip");
}

TEST_CASE("a link's CRC errors and replays count by their rate", "[links]") {
  for (const std::string generation : {R"("major": 8, )", R"("major": 9, )"}) {
    const auto status = [&](const std::string& errors) {
      return check_switched(generation + errors).status("health.nvlink");
    };
    // The machine has been up for 1,440 minutes.
    CHECK(status(R"("nvlink_crc_errors": 1000, "nvlink_replays": 439)") == "pass");
    CHECK(status(R"("nvlink_crc_errors": 1000, "nvlink_replays": 440)") == "warn");
    CHECK(status(R"("nvlink_crc_errors": 8640000)") == "fail");
  }
  const auto under_load = [](const std::string& errors) {
    return Simulated{one_gpu(fmt::format(R"({}, "offered_bytes": 16777216, "under_load": {{{}}})", on_switch, errors))}
        .json("check")
        .status("health.nvlink");
  };
  CHECK(under_load(R"("nvlink_crc_errors": 1)") == "warn");
  CHECK(under_load(R"("nvlink_replays": 1)") == "fail");
}

}  // namespace testing
