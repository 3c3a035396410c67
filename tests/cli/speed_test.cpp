// The default check notices a GPU that computes too slowly, and blames none that is slow for a reason.

#include "cli/simulated.hpp"

namespace testing {
namespace {

Outcome check_speed(const std::string& card) {
  return Simulated{one_gpu(R"("offered_bytes": 16777216, )" + card)}.json("check");
}

}  // namespace

TEST_CASE("a GPU at a third of its speed does not pass", "[speed]") {
  CHECK(check_speed(R"("compute_efficiency": 0.33)").status("bench.compute") == "warn");
  const auto stuck = check_speed(R"("locked_clock_megahertz": 660)").check("bench.compute");
  CHECK_THAT(stuck.at("message"), has("660 MHz"));
  CHECK_THAT(stuck.at("remedy"), has("--reset-gpu-clocks"));
  CHECK_THAT(check_speed(R"("name": "NVIDIA GB10", "locked_clock_megahertz": 513)").check("bench.compute").at("remedy"),
             has("unplug") && !has("nvidia-smi"));

  const auto among_twins =
      Simulated{
          R"({"gpus": [{"count": 2, "offered_bytes": 16777216}, {"compute_efficiency": 0.6, "offered_bytes": 16777216}]})"}
          .json("check");
  CHECK(among_twins.status("bench.outlier", 2) == "warn");
  CHECK(among_twins.status("bench.outlier", 0) == "pass");
}

TEST_CASE("a GPU that is shared or capped is neither blamed for its speed nor passed", "[speed]") {
  for (const std::string reason : {R"("processes": [{"pid": 9, "bytes": 9}])", R"("virtualization": 2)",
                                   R"("power_limit_watts": 200, "under_load": {"slowdown_reasons": 4})"}) {
    INFO(reason);
    CHECK(check_speed(R"("compute_efficiency": 0.3, )" + reason).status("bench.compute") == "skip");
  }
  CHECK(check_speed(R"("compute_efficiency": 0.3, "power_limit_watts": 650, "under_load": {"slowdown_reasons": 4})")
            .status("bench.compute") == "warn");
}

TEST_CASE("a card that holds its target temperature is not overheating", "[speed]") {
  const auto throttled = [](const std::string& card, int celsius) {
    return check_speed(card + R"(, "under_load": {"slowdown_reasons": 32, "celsius": )" + std::to_string(celsius) + "}")
        .status("load.slowdown");
  };
  CHECK(throttled(R"("target_celsius": 83)", 83) == "pass");
  CHECK(throttled(R"("name": "NVIDIA GeForce RTX 3080")", 83) == "pass");
  CHECK(throttled(R"("name": "NVIDIA GeForce RTX 3080")", 71) == "warn");
  CHECK(throttled(R"("target_celsius": 83)", 60) == "warn");
  CHECK(throttled(R"("name": "NVIDIA H100 PCIe")", 83) == "warn");
}

}  // namespace testing
