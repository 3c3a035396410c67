#include "job/measure/steady_growth.hpp"

#include <cmath>
#include <functional>
#include <random>

#include "support/catch.hpp"

namespace gpuinfo::job::measure {
namespace {

using Curve = std::function<std::uint64_t(std::uint64_t stretch)>;

std::optional<SteadyGrowth> growth_of(const Curve& curve) {
  std::vector<std::uint64_t> floors;
  std::vector<Seconds> ends;
  for (std::uint64_t stretch = 0; stretch < 100; ++stretch) {
    floors.push_back(curve(stretch));
    ends.emplace_back(2 * stretch);
  }
  return find_steady_growth(floors, ends);
}

double rate_of(const Curve& curve) {
  return growth_of(curve).value_or(SteadyGrowth{}).bytes_per_second;
}

}  // namespace

TEST_CASE("steady growth is found at any size, start and pace", "[growth]") {
  CHECK(rate_of([](auto at) { return 512 * at; }) == 256);
  CHECK(rate_of([](auto at) { return (at > 3 ? 40 * GiB : 0) + (512 * at); }) == 256);
  CHECK(rate_of([](auto at) { return GiB + (MiB * saturating_subtract(at, 80)); }) == MiB / 2.0);
  const auto by_epochs = rate_of([](auto at) { return GiB * (at / 9); });
  CHECK(std::abs((by_epochs / (GiB / 18.0)) - 1) < 0.15);
  CHECK(rate_of([](auto at) { return at < 10 ? GiB : 512 * at; }) == 256);
}

TEST_CASE("a cache that has filled, one that is emptied, and a job's phases are no growth", "[growth]") {
  CHECK_FALSE(growth_of([](auto at) { return MiB * std::min<std::uint64_t>(at, 90); }));
  CHECK_FALSE(growth_of([](auto at) { return MiB * (at % 25); }));
  CHECK_FALSE(growth_of([](auto at) { return MiB * (at % 50); }));
  CHECK_FALSE(growth_of([](auto at) { return GiB * (at / 30); }));
  CHECK_FALSE(growth_of([](auto at) { return at < 98 ? MiB * at : 0; }));
  CHECK_FALSE(growth_of([](auto) { return GiB; }));
  CHECK_FALSE(growth_of(
      [](auto at) { return static_cast<std::uint64_t>(1e9 * (1 - std::exp(-static_cast<double>(at) / 35))); }));
}

TEST_CASE("noise neither hides growth nor passes for it", "[growth]") {
  std::mt19937_64 random{3};  // NOLINT(*-random-generator-seed, cert-msc*)
  for (int trial = 0; trial < 300; ++trial) {
    CHECK_FALSE(growth_of([&](auto) { return GiB + (random() % GiB); }));
    CHECK(std::abs(rate_of([&](auto at) { return (MiB * at) + (random() % (5 * MiB)); }) / (MiB / 2.0) - 1) < 0.15);
  }
}

}  // namespace gpuinfo::job::measure
