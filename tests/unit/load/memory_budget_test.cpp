// The pure parts of a load: its memory budget, its telemetry, and the arithmetic that bench verifies.

#include "load/memory_budget.hpp"

#include <bit>
#include <set>

#include "diagnostics/peer/peer.hpp"
#include "kernels/bench.hpp"
#include "node/sampling/telemetry.hpp"
#include "support/catch.hpp"

namespace gpuinfo::load {
namespace {

template <class Real, class Bits>
void expect_every_lowest_bit_to_survive() {
  using namespace kernels;
  const auto step = [](Real value) { return std::fma(value, fma_factor<Real>, fma_addend<Real>); };
  for (const auto start : {fma_chain_start<Real>(0, 0), fma_chain_start<Real>(fma_seeds - 1, fma_chains - 1)}) {
    std::vector<Real> sound{start};
    while (sound.size() <= most_fma_steps) sound.push_back(step(sound.back()));
    CHECK(sound.back() < 2);
    unsigned lost = 0;
    for (unsigned at = 1; at <= most_fma_steps; at += 13) {
      auto value = std::bit_cast<Real>(std::bit_cast<Bits>(sound[at]) ^ 1U);
      for (auto later = at; later < most_fma_steps; ++later) value = step(value);
      lost += value == sound.back() ? 1 : 0;
    }
    CHECK(lost == 0);
  }
}

}  // namespace

TEST_CASE("beside a job, a load and its context stay within 1 GiB and a twentieth", "[budget]") {
  const auto allowed = [](std::uint64_t free) { return polite_bytes({80 * GiB, free, 520 * MiB, Neighbour::job}); };
  CHECK(allowed(70 * GiB) == 472 * MiB);
  CHECK(allowed(2 * GiB) == 102 * MiB);
  for (auto free = MiB; free < 80 * GiB; free += free / 3) {
    CHECK(allowed(free) <= free / 20);
    CHECK(allowed(free) + (520 * MiB) <= (free > 16 * GiB ? std::min(GiB, free / 20) : GiB));
  }
  CHECK(polite_bytes({80 * GiB, 70 * GiB, 0, Neighbour::unknown}) <= GiB);
  CHECK(polite_bytes({80 * GiB, 70 * GiB}) > 69 * GiB);
}

TEST_CASE("a series stays bounded, and keeps its peaks and its gaps", "[telemetry]") {
  node::Telemetry telemetry;
  constexpr int samples = 100'000;
  for (int i = 0; i < samples; ++i) {
    const auto celsius = i == 777 ? Reading{99.0} : i == 50'000 ? Unknown{"timed out", true} : Reading{40.0};
    telemetry.add({.time = Seconds{i},
                   .power_watts = i % 2 == 0 ? 100.0 : 300.0,
                   .celsius = celsius,
                   .slowdowns = node::Slowdowns{.hardware = i == 9}});
  }
  const auto& series = telemetry.series();
  CHECK(series.size() <= node::Telemetry::most_intervals);
  CHECK(series.size() > node::Telemetry::most_intervals / 2);
  std::uint64_t counted = 0;
  for (const auto& interval : series) {
    CHECK(interval.start == Seconds{counted});
    CHECK(*interval.celsius.peak() == (counted <= 777 && 777 < counted + interval.samples ? 99 : 40));
    counted += interval.samples;
  }
  CHECK(counted == samples);
  CHECK(series.front().slowdowns.hardware == 1);
  CHECK(*telemetry.whole().power_watts.mean() == 200);
  CHECK(telemetry.whole().celsius.gap()->failed);
}

TEST_CASE("an error in the lowest bit of any multiply-add reaches the result", "[arithmetic]") {
  expect_every_lowest_bit_to_survive<float, std::uint32_t>();
  expect_every_lowest_bit_to_survive<double, std::uint64_t>();
}

TEST_CASE("a lack of host memory is no internal error", "[budget]") {
  CHECK(problem_of(std::bad_alloc{}).kind == ErrorKind::out_of_memory);
}

TEST_CASE("each two GPUs meet once, in as few rounds as can be", "[arithmetic]") {
  for (std::size_t count = 2; count <= 17; ++count) {
    const auto rounds = peer::disjoint_rounds(count);
    CHECK(rounds.size() == count - 1 + (count % 2));
    std::multiset<peer::Pair> met;
    for (const auto& round : rounds) {
      std::set<std::size_t> busy;
      for (const auto& [one, other] : round) {
        busy.insert({one, other});
        met.insert(std::minmax(one, other));
      }
      CHECK(busy.size() == 2 * round.size());
      CHECK(*busy.rbegin() < count);
    }
    CHECK(met.size() == count * (count - 1) / 2);
    CHECK(std::ranges::adjacent_find(met) == met.end());
  }
}

}  // namespace gpuinfo::load
