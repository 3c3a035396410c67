// `check`'s verdict, from plain values.

#include "diagnostics/check/judge.hpp"

#include "core/checks/doctor.hpp"
#include "node/join.hpp"
#include "support/catch.hpp"

namespace gpuinfo::check {
namespace {

node::Gpu sound_gpu(int index) {
  auto gpu = node::unread_gpu({"not supported"});
  gpu.id.index = NvmlIndex{index};
  gpu.id.name = std::string{"H100"};
  gpu.id.uuid = Uuid{"GPU-" + std::to_string(index)};
  gpu.id.pci_address = PciAddress{0, static_cast<std::uint32_t>(index)};
  gpu.details.ecc = {true, 0, 0};
  gpu.details.power.slowdown_celsius = 89.0;
  gpu.health.temperature_celsius = 40.0;
  gpu.health.pcie_replays = 1'000'000U;
  return gpu;
}

// Two GPUs that were loaded, and read again.
Evidence after_a_load() {
  Evidence evidence;
  evidence.kernel_log = Unknown{"no permission"};
  for (const auto& gpu : {sound_gpu(0), sound_gpu(1)})
    evidence.gpus.push_back(
        {gpu, {{gpu, LoadResult{.launch = Check{checks::doctor_launch, CheckStatus::pass, ""}}}}, false, gpu});
  return evidence;
}

CheckStatus status_in(const GpuVerdict& gpu, const std::string& id) {
  const auto found = std::ranges::find(gpu.checks, id, [](const Check& check) { return check.id.text(); });
  REQUIRE(found != gpu.checks.end());
  return found->status;
}

}  // namespace

TEST_CASE("the counters are judged as they were last read, each GPU on its own", "[judge]") {
  auto evidence = after_a_load();
  evidence.gpus[1].after->details.ecc.uncorrected = 1U;
  const auto verdict = judge(evidence, {});
  CHECK(verdict.gpus.at(0).status == CheckStatus::pass);
  CHECK(status_in(verdict.gpus.at(1), "health.ecc") == CheckStatus::fail);
  CHECK(judge(evidence, {.skipped = {"health.ecc"}}).gpus.at(1).status == CheckStatus::pass);
}

TEST_CASE("a reading that failed, or was never taken, forbids a pass", "[judge]") {
  for (const auto& reading : {Reading<std::uint64_t>{}, Reading<std::uint64_t>{Unknown{"timed out", true}}}) {
    auto evidence = after_a_load();
    evidence.gpus[0].after->details.ecc.uncorrected = reading;
    CHECK(judge(evidence, {}).gpus.at(0).status == CheckStatus::incomplete);
  }
}

TEST_CASE("a GPU that is lost by the last reading fails, whatever its load said", "[judge]") {
  auto evidence = after_a_load();
  evidence.gpus[0].runs[0].gpu.problem = Problem{ErrorKind::internal, "A CUDA call failed."};
  evidence.gpus[0].after->problem = Problem{ErrorKind::device_fault, "The GPU is lost."};
  CHECK(status_in(judge(evidence, {}).gpus.at(0), "gpu.responsive") == CheckStatus::fail);
}

TEST_CASE("a card that has cooled again is judged by its peak", "[judge]") {
  auto evidence = after_a_load();
  evidence.gpus[0].runs[0].watch.conditions.emplace().telemetry.add({.celsius = 80.0});
  CHECK(status_in(judge(evidence, {.thresholds = {.celsius = 80}}).gpus.at(0), "health.temperature") ==
        CheckStatus::fail);
  CHECK(status_in(judge(evidence, {.thresholds = {.celsius = 81}}).gpus.at(0), "health.temperature") ==
        CheckStatus::pass);
}

TEST_CASE("replays count during the load, or else since boot", "[judge]") {
  auto evidence = after_a_load();
  evidence.uptime = Seconds{3600};
  evidence.gpus[1] = {sound_gpu(1)};
  const auto verdict = judge(evidence, {});
  CHECK(status_in(verdict.gpus.at(0), "pcie.replays") == CheckStatus::pass);
  CHECK(status_in(verdict.gpus.at(1), "pcie.replays") == CheckStatus::warn);
  CHECK(verdict.gpus.at(1).hidden);
}

TEST_CASE("every id that 0.1.0 could skip still can be, and those that vouch for the run cannot", "[judge]") {
  const auto ids = skippable_ids();
  for (const auto* id : {"health", "pcie", "node", "load", "memtest", "stream", "bench", "pcie.link", "bench.peer",
                         "bench.outlier", "driver.nvml", "stream.copy_data"})
    CHECK(std::ranges::count(ids, id) == 1);
  for (const auto* id : {"run.finished", "gpu.responsive", "memtest.verification", "doctor", "driver"})
    CHECK(std::ranges::count(ids, id) == 0);
}

}  // namespace gpuinfo::check
