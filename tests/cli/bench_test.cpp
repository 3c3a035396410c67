#include "cli/simulated.hpp"

namespace testing {
namespace {

Json figure(const Outcome& run, const std::string& name) {
  const auto gpu = run.device();
  for (const auto& each : gpu.at("benchmarks")) {
    if (each.at("name") == name) return each;
  }
  throw std::runtime_error{"no figure for " + name};
}

}  // namespace

TEST_CASE("bench counts the bytes of each benchmark right", "[bench]") {
  const auto run = Simulated{"healthy"}.json("bench");
  INFO(run.out);
  CHECK(run.exit_code == 0);
  CHECK(run.device().at("benchmarks").size() == 24);
  for (const auto* name :
       {"memory.read", "memory.write", "memory.copy", "memory.triad", "compute.fp32", "compute.fp64"}) {
    CHECK(figure(run, name).at("peak_ratio").get<double>() == Approx(0.9).epsilon(0.001));
  }
  for (const auto* name : {"host_to_device.pinned", "device_to_host.pinned", "bidirectional.pinned"}) {
    CHECK(figure(run, name).at("peak_ratio").get<double>() == Approx(0.85).epsilon(0.002));
  }
  CHECK(figure(run, "latency.l1").at("seconds").get<double>() == Approx(20e-9).epsilon(0.001));
}

TEST_CASE("a low figure warns with its cause, and an impossible or unverified one is no figure", "[bench]") {
  const auto memory = [](const std::string& card) {
    return Simulated{one_gpu(card)}.json("bench memory.copy --size 1M");
  };
  CHECK(memory(R"("memory_efficiency": 0.61)").status("bench.memory") == "pass");
  CHECK_THAT(memory(R"("memory_efficiency": 0.59)").message("bench.memory"), has("lowered clocks"));
  CHECK_THAT(memory(R"("memory_efficiency": 0.5, "slowdown_reasons": 32)").message("bench.memory"),
             has("thermal slowdown"));
  CHECK_THAT(memory(R"("memory_efficiency": 0.5, "processes": [{"pid": 9}])").message("bench.memory"),
             has("another process"));
  const auto impossible = memory(R"("memory_efficiency": 1.13)");
  CHECK(impossible.exit_code == 4);
  CHECK(figure(impossible, "memory.copy").at("bytes_per_second").is_null());

  for (const auto* name : {"host_to_device.pinned", "device_to_host.pinned", "bidirectional.pageable"}) {
    CHECK(Simulated{one_gpu(R"("defects": ["corrupts_uploads"])")}.json(std::string{"bench "} + name).exit_code == 1);
  }
  CHECK(Simulated{one_gpu(R"("defects": ["bad_arithmetic"])")}.json("bench compute").exit_code == 1);
  CHECK(memory(R"("stuck_bits": [{"offset": 4096, "bit": 63}])").exit_code == 1);
}

TEST_CASE("there is no peak under MIG, or for a buffer that fits the cache", "[bench]") {
  CHECK(figure(Simulated{"mig-container"}.json("bench memory.read"), "memory.read").at("peak_ratio").is_null());
  const auto run = Simulated{"healthy"}.json("bench memory.read --size 64K --sweep");
  CHECK(figure(run, "memory.read").at("peak_ratio").is_null());
  CHECK(figure(run, "memory.read").at("sweep").size() == 4);
  CHECK(Simulated{"healthy"}.json("bench memory --size 1GiB").exit_code == 4);
}

TEST_CASE("the link is judged under load", "[bench]") {
  const auto link = [](const std::string& scenario) {
    return Simulated{scenario}.json("bench host_to_device.pinned --size 1M").status("pcie.link");
  };
  CHECK(link("desktop") == "pass");
  CHECK(link("slow-link") == "warn");
  CHECK(link(one_gpu(R"("link_width": 8, "virtualization": 1)")) == "pass");
  CHECK(link(one_gpu(R"("link_width": 4)")) == "warn");
  CHECK(link(one_gpu(R"("link_width": 8)", R"("host_files": {"/sys/bus/pci/devices/max_link_width": "16\n"})")) ==
        "warn");
  CHECK(link("unified-memory") == "absent");
}

TEST_CASE("requirements gate CI", "[bench]") {
  const Simulated node{"healthy"};
  CHECK(node.json("bench memory.copy --size 1M --min memory.copy=3TB/s").exit_code == 0);
  CHECK(node.json("bench memory.copy --size 1M --min memory.copy=3020GB/s").exit_code == 1);
  CHECK(node.json("bench latency.l1 --max latency.l1=21ns --min compute.fp32=60TFLOP/s").exit_code == 0);
  CHECK(node.json("bench latency.l1 --max latency.l1=19ns").exit_code == 1);
  CHECK_THAT(node.json("bench compute.tensor.int8 --min compute.tensor.int8=9000TOP/s").message("bench.required"),
             has("TOP/s, and has to be at least 9000 TOP/s"));
  CHECK(node.json("bench peer").exit_code == 3);
  CHECK(Simulated{"mig"}.json("bench peer -d 2").exit_code == 3);
}

TEST_CASE("the peer matrix says which pairs are direct, and verifies them", "[bench]") {
  const auto run =
      Simulated{R"({"gpus": [{"count": 2, "features": ["peer_access"]}, {}]})"}.json("bench peer --size 1M");
  const auto pairs = run.json().at("peer_copies");
  REQUIRE(pairs.size() == 6);
  for (const auto& pair : pairs) CHECK(pair.at("direct") == (pair.at("from") != 2 && pair.at("to") != 2));
  CHECK(run.status("bench.peer") == "pass");
  CHECK_THAT(Simulated{R"({"gpus": [{}, {"defects": ["corrupts_peer_copies"]}]})"}
                 .json("bench peer --size 1M")
                 .message("bench.peer"),
             has("GPU 1 to GPU 0"));
}

TEST_CASE("a figure that was not judged is not called normal, nor a requirement met", "[bench]") {
  const Simulated node{"healthy"};
  CHECK_THAT(node.table("bench -q memory --size 64K").out, has("These figures have no norm."));
  CHECK(node.json("bench --size 8K --min peer.copy=1GB/s").status("bench.required") == "incomplete");
}

TEST_CASE("a laptop's boost and a card built with 8 lanes raise no alarm", "[bench]") {
  CHECK(Simulated{"mixed-cards"}.json("bench compute").json().at("status") == "pass");
  const std::string boosted = R"("clock_megahertz": 1000, "compute_efficiency": 1.9)";
  CHECK(
      Simulated{one_gpu(boosted + R"(, "max_clock_megahertz": 3100)")}.json("bench compute").status("bench.compute") ==
      "pass");
  CHECK(Simulated{one_gpu(boosted)}.json("bench compute").status("bench.compute") == "incomplete");
  for (const auto& [lanes, status] : {std::pair{"8", "pass"}, {"4", "warn"}}) {
    const Simulated node{one_gpu(std::string{R"("memory_bus_bits": 128, "link_width": )"} + lanes,
                                 R"("host_files": {"/sys/bus/pci/devices/max_link_width": "16\n"})")};
    CHECK(node.json("bench host_to_device.pinned --size 1M").status("pcie.link") == status);
  }
}

}  // namespace testing
