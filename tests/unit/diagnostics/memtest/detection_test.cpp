// Runs the production plans against the model of faulty memory.

#include <fmt/format.h>

#include "diagnostics/memtest/memtest.hpp"
#include "support/catch.hpp"
#include "support/files.hpp"
#include "unit/diagnostics/memtest/faulty_memory.hpp"

namespace gpuinfo::memtest {
namespace {

// The aggressor lies in the victim's aligned stretch of `within` words, but not in its stretch of `beyond`.
struct FaultClass {
  const char* name;
  ModelFault::Kind kind;
  int trials;
  double least_at_quick;
  double least_at_standard;
  std::uint64_t beyond = 1;
  std::uint64_t within = FaultyMemory::words;
  Seconds holds_for{};
};

ModelFault draw_fault(const FaultClass& type, std::mt19937_64& random) {
  const auto bit = [&] { return std::uint64_t{1} << (random() % 64); };
  ModelFault fault{type.kind,         {random() % FaultyMemory::words, bit()},
                   {0, bit()},        random() % 2 == 0,
                   random() % 2 == 0, type.holds_for};
  for (fault.other.word = fault.victim.word; fault.other.word / type.beyond == fault.victim.word / type.beyond;) {
    fault.other.word = round_down(fault.victim.word, type.within) + (random() % type.within);
  }
  return fault;
}

Result run_on(TestedMemory& memory, Level level, std::uint64_t seed, const std::vector<std::string>& tests = {}) {
  Result result{{{}, FaultyMemory::words * word_bytes, FaultyMemory::words * word_bytes}};
  run_plan(memory, {.plan = {level, tests, seed}, .stop_on_error = true}, result.outcome, [] {});
  return result;
}

double detection_rate(const FaultClass& type, Level level) {
  std::mt19937_64 random{2026};  // NOLINT(*-random-generator-seed, cert-msc*): the table in the docs is of this seed
  int found = 0;
  for (int trial = 0; trial < type.trials; ++trial) {
    FaultyMemory memory{draw_fault(type, random), random()};
    found += run_on(memory, level, random()).outcome.error_count > 0 ? 1 : 0;
  }
  return static_cast<double>(found) / type.trials;
}

CheckStatus worst_of(const Result& result) {
  return std::ranges::max(judge(result, {}), {}, &Check::status).status;
}

}  // namespace

TEST_CASE("each class of fault is found as often as the docs say", "[detection]") {
  using enum ModelFault::Kind;
  const auto docs = testing::read_file("docs/memtest.md");
  for (const FaultClass& type : std::vector<FaultClass>{
           {"Stuck-at", stuck_at, 500, 1, 1},
           {"Transition", transition, 500, 1, 1},
           {"Aliasing", aliasing, 500, 1, 1},
           {"Coupling, far: in another launch", coupling, 2000, 0.9, 0.999, FaultyMemory::slice_words},
           {"Coupling, near: in the same launch and cache", coupling, 2000, 0.9, 0.999, FaultyMemory::sector_words,
            FaultyMemory::slice_words},
           {"Coupling, only within 512 bytes", coupling, 1000, 0, 0.999, FaultyMemory::sector_words, 64},
           {"Coupling, only within one 32-byte sector", coupling, 500, 0.95, 0.999, 1, FaultyMemory::sector_words},
           {"Retention of 4 s", retention, 4, 0, 1, 1, FaultyMemory::words, Seconds{4}},
           {"Retention of 50 s", retention, 4, 0, 0, 1, FaultyMemory::words, Seconds{50}},
           {"Intermittent: 1 read in 100", intermittent, 200, 0, 0.99}}) {
    const auto quick = detection_rate(type, Level::quick);
    const auto standard = detection_rate(type, Level::standard);
    const auto row = fmt::format("| {} | {} | {} | {} | {} |", type.name, type.trials, format_percent(quick),
                                 format_percent(standard), format_percent(detection_rate(type, Level::thorough)));
    INFO(row);
    CHECK(quick >= type.least_at_quick);
    CHECK(standard >= type.least_at_standard);
    CHECK(docs.find(row) != std::string::npos);
  }
}

TEST_CASE("sound memory never fails", "[detection]") {
  for (std::uint64_t seed = 0; seed < 104; ++seed) {
    FaultyMemory memory{{}, seed};
    CHECK(worst_of(run_on(memory,
                          seed == 0  ? Level::thorough
                          : seed < 4 ? Level::standard
                                     : Level::quick,
                          seed)) == CheckStatus::pass);
  }
}

TEST_CASE("the likely kind is the true one", "[diagnosis]") {
  using enum ModelFault::Kind;
  const auto diagnose = [](ModelFault::Kind kind, const std::vector<std::string>& tests) {
    FaultyMemory memory{{kind, {100, 8}, {700, 1}, true, true, Seconds{1}}, 1};
    return run_on(memory, Level::standard, 1, tests);
  };
  CHECK(diagnose(stuck_at, {}).likely_kind() == FaultKind::stuck_bit);
  CHECK(diagnose(retention, {"retention"}).likely_kind() == FaultKind::retention);
  CHECK(diagnose(intermittent, {}).likely_kind() == FaultKind::transfer);
  CHECK(diagnose(coupling, {}).likely_kind() == FaultKind::intermittent);
  const auto aliased = diagnose(aliasing, {});
  CHECK(aliased.likely_kind() == FaultKind::aliasing);
  CHECK(aliased.outcome.errors.at(0).mismatch.word == 100);
  CHECK(aliased.outcome.errors.at(0).partner_word == 700);
}

TEST_CASE("a tester that cuts corners does not pass", "[diagnosis]") {
  enum class Mutation : std::uint8_t { skips_a_write, drops_the_tail, truncates_the_index, compares_nothing };
  struct Mutant : FaultyMemory {
    explicit Mutant(Mutation kind) : FaultyMemory{{}, 1}, mutation{kind} {}
    Findings sweep(const kernels::Sweep& sweep, WordRange range, unsigned kept) override {
      if (mutation == Mutation::skips_a_write && ++sweeps == 10)  // the first six look for canaries

        return FaultyMemory::sweep({kernels::Action::verify, sweep.pattern}, range, kept);
      if (mutation == Mutation::drops_the_tail && range.count > 2) range.count -= 2;
      if (mutation == Mutation::truncates_the_index && range.count > 2) range.count %= 768;
      const auto findings = FaultyMemory::sweep(sweep, range, kept);
      return mutation == Mutation::compares_nothing ? Findings{findings.verified_words} : findings;
    }
    Mutation mutation;
    int sweeps = 0;
  };
  for (const auto mutation :
       {Mutation::skips_a_write, Mutation::drops_the_tail, Mutation::truncates_the_index, Mutation::compares_nothing}) {
    Mutant memory{mutation};
    CHECK(worst_of(run_on(memory, Level::quick, 1)) >= CheckStatus::incomplete);
  }
}

TEST_CASE("unique data names its word, beyond 2^32 too", "[diagnosis]") {
  for (const std::uint64_t word : {0UL, 1UL << 32U, (1UL << 34U) + 2}) {
    CHECK(kernels::unscramble(kernels::pair_at({.key = 77}, word).second, 77) == word + 1);
  }
}

TEST_CASE("the kernels' short cut to a later pair gives that pair", "[diagnosis]") {
  for (const auto data : {kernels::Data::unique, kernels::Data::toggling}) {
    for (std::uint8_t stride = 0; stride < 8; ++stride) {
      const kernels::Pattern pattern{77, data, stride};
      for (const std::uint64_t word : {0UL, 254UL, (1UL << 32U) - 86})
        CHECK(kernels::hashed_pair(pattern, word, 768) == kernels::pair_at(pattern, word + 768));
    }
  }
}

TEST_CASE("the planted flip has to be seen in a whole tile", "[diagnosis]") {
  struct BlindInWholeTiles : FaultyMemory {
    using FaultyMemory::FaultyMemory;
    Findings sweep(const kernels::Sweep& sweep, WordRange range, unsigned kept) override {
      const auto findings = FaultyMemory::sweep(sweep, range, kept);
      return range.count >= kernels::tile_words ? Findings{findings.verified_words} : findings;
    }
  };
  BlindInWholeTiles memory{{}, 1};
  CHECK(worst_of(run_on(memory, Level::quick, 1)) == CheckStatus::incomplete);
}

}  // namespace gpuinfo::memtest
