#include <csignal>
#include <thread>

#include "cli/simulated.hpp"

namespace testing {
namespace {

Outcome burn_with_defect(const std::string& defect, const std::string& duration = "1s") {
  return Simulated{one_gpu(R"("defects": [")" + defect + R"("])")}.json("burn --duration " + duration);
}

}  // namespace

TEST_CASE("a healthy GPU passes a burn, with every unit verified on every SM", "[burn]") {
  const auto run =
      Simulated{one_gpu(R"("under_load": {"watts": 695, "slowdown_reasons": 4})")}.json("burn --duration 5s");
  INFO(run.out);
  CHECK(run.json().at("status") == "pass");
  const auto burn = run.device().at("burn");
  CHECK(burn.at("units").size() == 14);
  for (const auto& unit : burn.at("units")) CHECK(unit.at("sm_count") == 132);
  CHECK(burn.at("error_count") == 0);
  CHECK(burn.at("sustained_watts") == 695);
  CHECK(burn.at("power_limit_watts") == 700);
  CHECK(burn.at("flops").get<double>() == Approx(0.9 * 132 * 4096 * 1.98e9).epsilon(0.02));
  CHECK(burn.at("with_traffic").at("traffic_bytes_per_second") > 0);
  for (const auto* id : {"burn.results", "burn.coverage", "burn.rate", "burn.sm_speed"})
    CHECK(run.status(id) == "pass");
}

TEST_CASE("a wrong result names its SM and unit, and the command that repeats it", "[burn]") {
  const auto run = burn_with_defect("bad_fp64");
  CHECK(run.exit_code == 1);
  CHECK_THAT(run.message("burn.results"), has("SM 7 computed wrongly in fp64"));
  const auto burn = run.device().at("burn");
  CHECK_THAT(run.check("burn.results").at("remedy"), has("--seed " + burn.at("seed").get<std::string>()));
  for (const auto& error : burn.at("errors")) {
    CHECK(error.at("sm") == 7);
    CHECK(error.at("unit") == "fp64");
    CHECK(error.at("expected") != error.at("actual"));
  }
  CHECK_THAT(burn_with_defect("bad_traffic").message("burn.results"), has("SM 7 read a wrong word"));
}

TEST_CASE("an error on which all SMs agree is caught by the host", "[burn]") {
  const auto run = burn_with_defect("bad_tensor_cores");
  CHECK(run.exit_code == 1);
  CHECK_THAT(run.message("burn.results"), has("on 132 of 132 SMs"));
  CHECK(run.device().at("burn").at("errors").at(0).at("witness") == "host");
}

TEST_CASE("a burn that verified less than it should is no pass", "[burn]") {
  for (const auto* defect : {"ignores_planted_faults", "drops_a_block", "unreachable_sm"}) {
    INFO(defect);
    const Simulated node{one_gpu(std::string{R"("defects": [")"} + defect + R"("])")};
    const auto run = node.json("burn --duration 200ms --units fp32");
    CHECK(run.exit_code == 4);
    CHECK(run.status("burn.coverage") == "incomplete");
    CHECK(run.status("burn.results") == "absent");
    CHECK(node.json("check --skip memtest,stream,bench").exit_code == 4);
  }
  CHECK(Simulated{one_gpu(R"("major": 8, "minor": 0)")}.json("burn --duration 200ms --units tensor.fp8").exit_code ==
        4);
}

TEST_CASE("a GPU that is slow in some way warns", "[burn_rates]") {
  CHECK(burn_with_defect("sags", "8s").status("burn.rate") == "warn");
  CHECK_THAT(burn_with_defect("slow_sm", "5s").message("burn.sm_speed"), has("number 7, was 50%"));
  const Simulated locked{one_gpu(R"("locked_clock_megahertz": 1200)")};
  CHECK(locked.json("burn --duration 5s").status("burn.clock") == "warn");
  const auto pair = Simulated{R"({"gpus": [{}, {"compute_efficiency": 0.7}]})"}.json("burn --duration 5s");
  CHECK(pair.exit_code == 0);
  CHECK(pair.status("burn.outlier", 0) == "pass");
  CHECK(pair.status("burn.outlier", 1) == "warn");
}

TEST_CASE("a display does not keep a burn from judging the clock", "[burn_rates]") {
  const Simulated desktop{
      one_gpu(R"("locked_clock_megahertz": 1200, "processes": [{"pid": 9, "bytes": 9, "lists": ["graphics"]}])")};
  CHECK(desktop.json("burn --duration 5s").status("burn.clock") == "warn");
}

TEST_CASE("tensor cores that cannot be tested are not passed over", "[burn]") {
  const auto volta = Simulated{one_gpu(R"("major": 7, "minor": 0)")}.json("burn --duration 200ms");
  CHECK(volta.status("burn.coverage") == "warn");
  const Simulated ampere{one_gpu(R"("major": 8, "minor": 0)")};
  CHECK(ampere.json("bench compute.tensor.fp8").exit_code == 4);
  CHECK_THAT(ampere.json("bench compute.fp32 compute.tensor.fp8").message("bench.compute"),
             has("compute.tensor.fp8 was left out"));
}

TEST_CASE("a job that starts during the burn of a full check ends that burn", "[burn]") {
  const Simulated node{one_gpu(R"("processes": [{"pid": 9, "bytes": 9, "arrives_under_load": true}])")};
  CHECK(node.json("check --level full --skip memtest,stream,bench").device().at("burn").at("seconds") < 30);
}

TEST_CASE("a hardware slowdown or a power brake fails a burn, and thermal throttling warns", "[burn]") {
  for (const auto& [reasons, status] : {std::pair{"8", "fail"}, {"128", "fail"}, {"32", "warn"}, {"4", "pass"}}) {
    const Simulated node{one_gpu(std::string{R"("under_load": {"slowdown_reasons": )"} + reasons + "}")};
    CHECK(node.json("burn --duration 1s --units tensor.bf16").json().at("status") == status);
  }
}

TEST_CASE("planted faults are put down to their SM and unit", "[burn]") {
  const Simulated node{"healthy"};
  const auto injected = node.json("burn --duration 100ms --inject 14");
  CHECK(injected.exit_code == 1);
  CHECK_THAT(injected.message("burn.results"), has("All were injected"));
  const auto burn = injected.device().at("burn");
  for (const auto& unit : burn.at("units")) CHECK(unit.at("error_count") == 1);

  const auto self_test = node.json("burn --self-test --units fp32,tensor.bf16");
  for (const auto* id : {"selftest.units", "selftest.every_sm", "selftest.traffic"})
    CHECK(self_test.status(id) == "pass");
  CHECK(
      Simulated{one_gpu(R"("defects": ["ignores_planted_faults"])")}.json("burn --self-test --units fp32").exit_code ==
      1);
}

TEST_CASE("Ctrl-C ends a burn with the report so far", "[burn]") {
  auto process = Simulated{"healthy"};
  auto burn = process.start("burn --json --duration 2d --log-calls --units tensor.bf16");
  burn.await_stderr("EnforcedPowerLimit");
  burn.await_stderr("gpuinfo_burn_wgmma");
  std::this_thread::sleep_for(std::chrono::seconds{1});
  burn.signal(SIGINT);
  const auto run = burn.finish();
  CHECK(run.exit_code == -SIGINT);
  CHECK(run.device().at("burn").at("units").at(0).at("sm_count") == 132);
  CHECK(run.status("burn.results") == "absent");
}

TEST_CASE("check finds wrong arithmetic, a bad register and a bad L2", "[burn]") {
  for (const auto& [defect, id] :
       {std::pair{"bad_fp64", "burn.results"}, {"bad_register", "memtest.registers"}, {"bad_l2", "memtest.cache"}}) {
    const auto run = Simulated{one_gpu(std::string{R"("defects": [")"} + defect + R"("])")}.json("check");
    CHECK(run.exit_code == 1);
    CHECK(run.status(id) == "fail");
  }
}

TEST_CASE("a burn does not pass a GPU that was already in trouble", "[burn]") {
  const auto burn = [](const char* card) { return Simulated{one_gpu(card)}.json("burn --duration 50ms --units fp32"); };
  CHECK(burn(R"("recovery_action": 1)").status("load.recovery") == "fail");
  CHECK(burn(R"("remap_pending": true)").status("burn.earlier_faults") == "warn");
}

}  // namespace testing
