#include <algorithm>
#include <array>

#include "core/quantities.hpp"
#include "diagnostics/bench/session.hpp"
#include "diagnostics/burn/burner.hpp"
#include "kernels/bench.hpp"

namespace gpuinfo::bench {
namespace {

// The factor by which the real clock may exceed the clock that CUDA reports. GeForce cards boost past that clock, and a
// laptop GPU can double it. NVML knows the maximum.
double highest_boost(const load::TargetGpu& target) {
  constexpr double usual = 1.5;
  const auto highest = target.nvml().and_then(
      [](const node::NvmlDevice& device) { return device.max_clock_hertz(nvml::Clock::multiprocessor); });
  const auto reported = target.properties.processors.clock_hertz;
  return highest && reported > 0 ? std::max(usual, *highest / reported) : usual;
}

template <class Real>
Figure multiply_add(Session& session, int slower_by) {
  const auto& device = session.target.properties;
  constexpr auto factor = kernels::fma_factor<Real>;
  constexpr auto addend = kernels::fma_addend<Real>;
  const auto steps = kernels::most_fma_steps / static_cast<unsigned>(std::clamp(slower_by, 1, 64));

  std::array<std::uint64_t, kernels::fma_seeds> expected{};
  for (unsigned seed = 0; auto& result : expected) result = kernels::multiply_add_chains(seed++, steps, factor, addend);
  const Buffer<std::uint64_t> expected_on_device{device_pool(), expected.size()};
  session.stream.copy(expected_on_device.data(), expected.data(), sizeof expected);

  // Whole waves, so that no SM idles at the end.
  const auto threads = static_cast<std::uint64_t>(device.processors.count) *
                       static_cast<std::uint64_t>(device.processors.max_threads) * 4;
  const auto launch = [&] {
    session.kernels.launch(
        session.stream, {threads / kernels::bench_threads, kernels::bench_threads},
        kernels::MultiplyAdd<Real>{steps, factor, addend, expected_on_device.data(), session.tasks.tally_for(threads)});
  };
  const auto measure = [&] {
    return rate_of(2.0 * kernels::fma_chains * steps * static_cast<double>(threads), session.time_on_gpu(launch));
  };
  const double peak = slower_by > 0 ? device.peak_fp32_flops() / slower_by : 0;
  auto figure = measure();
  // A card that was idle takes a moment to raise its clock, so a low rate has to last.
  constexpr Seconds time_to_wake{0.3};
  for (const Stopwatch awake; figure.value < peak / 2 && awake.elapsed() < time_to_wake;) figure = measure();
  figure.sm_hertz = session.target.nvml().and_then(
      [](const node::NvmlDevice& card) { return card.clock_hertz(nvml::Clock::multiprocessor); });
  figure.peak = peak > 0 ? Reading{peak} : Unknown{"the driver gives no clock or rate for this precision"};
  figure.highest_possible_share = highest_boost(session.target);
  return figure;
}

// Measures the tensor instruction rate, not a GEMM's, with burn's rounds. The rounds are too few to bring the card to
// its power limit.
void measure_tensor_unit(Session& session, burn::Burner& burner, const std::string& name, burn::Unit unit) {
  constexpr Seconds sample_length{0.008};
  auto key = random_seed();
  auto round = burner.run({unit, key, 128});
  if (!round.has_instruction) {
    session.note_lacking(name);
    return;
  }
  session.run(name, 0, [&](std::uint64_t) {
    const auto run_round = [&](std::uint32_t steps) {
      const auto blocks = static_cast<std::uint64_t>(session.target.properties.processors.count);
      session.tasks.note_compared_on_host(blocks, round.wrong.size());
      round = burner.run({unit, ++key, steps});
      if (!round.is_whole || !round.has_instruction) session.tasks.tally_for(blocks);  // planned, and not verified
      return round.time;
    };
    for (int tries = 0; tries < 4 && round.time < sample_length / 2; ++tries)
      run_round(burn::steps_for(sample_length, round));
    const auto measurement = load::measure([&] { return run_round(round.round.steps); }, Seconds{0.06});
    session.tasks.note_compared_on_host(round.wrong.size(), round.wrong.size());
    auto figure = rate_of(round.operations, measurement);
    figure.peak = Unknown{"the tensor cores' peak differs between models of one architecture"};
    return figure;
  });
}

void measure_tensor_cores(Session& session) {
  std::optional<burn::Burner> burner;
  for (const auto& kind : burn::unit_kinds()) {
    const auto name = "compute." + std::string{kind.name};
    if (!is_tensor(kind.unit) || !session.options.wants(name)) continue;
    if (session.target.properties.compute_capability < kind.since) {
      if (!session.options.names.empty()) session.note_lacking(name);
      continue;
    }
    if (!burner) burner.emplace(session.target.properties, true);
    measure_tensor_unit(session, *burner, name, kind.unit);
  }
}

}  // namespace

void measure_compute(Session& session) {
  session.run("compute.fp32", 0, [&](std::uint64_t) { return multiply_add<float>(session, 1); });
  session.run("compute.fp64", 0, [&](std::uint64_t) {
    return multiply_add<double>(session, session.target.properties.processors.fp32_to_fp64_ratio);
  });
  measure_tensor_cores(session);
}

}  // namespace gpuinfo::bench
