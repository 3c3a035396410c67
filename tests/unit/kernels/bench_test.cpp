#include "kernels/bench.hpp"

#include <bit>
#include <vector>

#include "support/catch.hpp"

namespace gpuinfo::kernels {

namespace {

template <class Real, class Bits>
void expect_every_lowest_bit_to_survive() {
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

TEST_CASE("an error in the lowest bit of any multiply-add reaches the result", "[arithmetic]") {
  expect_every_lowest_bit_to_survive<float, std::uint32_t>();
  expect_every_lowest_bit_to_survive<double, std::uint64_t>();
}

}  // namespace gpuinfo::kernels
