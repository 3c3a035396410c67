#include "job/fit/search.hpp"

#include <cmath>
#include <random>

#include "support/catch.hpp"

namespace gpuinfo::job::fit {
namespace {

// Training, with a peak in the optimizer's step and one after the forward pass. The loss between blocks jumps about.
struct Job {
  double state_bytes;
  double linear_bytes;
  double square_bytes;
  double card_bytes;
  double most_loss;

  [[nodiscard]] GpuDemand at(std::uint64_t value) const {
    const auto size = static_cast<double>(value);
    const auto bytes = [](double number) { return static_cast<std::uint64_t>(number); };
    const auto forward = bytes((0.6 * state_bytes) + (size * (linear_bytes + (size * square_bytes))));
    const auto loss = most_loss * (0.75 + (0.25 * std::sin(size)));
    const auto peak = std::max(static_cast<double>(forward), state_bytes);
    return {bytes(card_bytes),
            {.bytes = (GiB / 2) + bytes(peak * (1 + loss)),
             .basis = diagnose::Need::Basis::replayed,
             .context_bytes = GiB / 2},
            {{"pytorch",
              {{1, {bytes(state_bytes), {MiB}}},
               {2, {forward, {1024 * value, square_bytes > 0 ? 32 * value * value : 0}}}}}}};
  }
  [[nodiscard]] bool fits(std::uint64_t value) const { return at(value).need.bytes <= at(value).card_bytes; }
};

// The number of trials. It checks that the answer was seen to fit, and little more was seen not to.
unsigned search_for(const Job& job) {
  Search search{{}};
  unsigned count = 0;
  for (; const auto value = search.next(); ++count) {
    REQUIRE(count < 40);
    if (job.fits(*value)) {
      search.note_fit(*value, {{"GPU", job.at(*value)}});
    } else {
      search.note_misfit(*value, {});
    }
  }
  const auto largest = search.largest_fit().value_or(0);
  const auto too_large = search.smallest_misfit().value_or(0);
  CHECK((largest == 0 || job.fits(largest)));
  CHECK_FALSE(job.fits(too_large));
  CHECK(too_large <= std::max<std::uint64_t>(largest + divide_up(largest, 20), 1));
  return count;
}

}  // namespace

TEST_CASE("a search takes at most six trials, for nineteen jobs in twenty", "[fit]") {
  for (const bool is_quadratic : {false, true}) {
    // NOLINTNEXTLINE(*-random-generator-seed, cert-msc*)
    std::mt19937_64 random{27};
    const auto between = [&](double low, double high) {
      return low * std::pow(high / low, std::uniform_real_distribution{}(random));
    };
    unsigned slow = 0;
    for (int i = 0; i < 1000; ++i) {
      const auto card = between(4, 140) * GiB;
      const auto state = card * between(0.01, 0.6);
      const auto answer = is_quadratic ? between(200, 30'000) : between(1, 5000);
      const auto share_of_square = is_quadratic ? between(0.1, 0.95) : 0;
      const auto room = card - state;
      const auto count = search_for({state, (1 - share_of_square) * room / answer,
                                     share_of_square * room / answer / answer, card, between(0.01, 0.12)});
      slow += count > 6 ? 1U : 0U;
      CHECK(count <= 9);
    }
    INFO(is_quadratic);
    CHECK(slow <= 50);
  }
}

TEST_CASE("a search ends even if the needs tell nothing", "[fit]") {
  for (const std::uint64_t largest : {0U, 1U, 7U, 8U, 100U, 1000U}) {
    Search search{{}};
    const Job misleading{GiB, MiB, 0, 4096.0 * GiB, 0};
    unsigned count = 0;
    for (; const auto value = search.next(); ++count) {
      REQUIRE(count < 20);
      if (*value <= largest) search.note_fit(*value, {{"GPU", misleading.at(*value)}});
      if (*value > largest) search.note_misfit(*value, {});
    }
    CHECK(search.largest_fit().value_or(0) <= largest);
    CHECK(search.largest_fit().value_or(0) >= largest * 20 / 21);
  }
}

}  // namespace gpuinfo::job::fit
