#include <set>

#include "diagnostics/burn/schedule.hpp"
#include "diagnostics/burn/vote.hpp"
#include "kernels/burn_anchors.hpp"
#include "support/catch.hpp"

namespace gpuinfo::burn {
namespace {

// Blocks that all have the right answers, which are zeros.
struct Blocks {
  explicit Blocks(unsigned count) : reports(count) {
    for (unsigned sm = 0; sm < count; ++sm) reports[sm].first_sm = reports[sm].last_sm = sm;
  }

  [[nodiscard]] std::vector<WrongResult> wrong() const {
    std::vector<const kernels::BlockReport*> all(reports.size());
    std::ranges::transform(reports, all.begin(), [](const auto& report) { return &report; });
    return find_wrong_results(Unit::fp32, all, kernels::Anchors{});
  }

  std::vector<kernels::BlockReport> reports;
};

}  // namespace

TEST_CASE("the vote names the minority, wherever it stands", "[vote]") {
  CHECK(Blocks{5}.wrong().empty());
  for (unsigned sm = 0; sm < 5; ++sm) {
    Blocks blocks{5};
    blocks.reports[sm].answers[255].hash = 1;
    const auto wrong = blocks.wrong();
    REQUIRE(wrong.size() == 1);
    CHECK(wrong[0].sm == sm);
    CHECK(wrong[0].witness == Witness::other_sms);
  }
}

TEST_CASE("the host outvotes a wrong majority, and a tie blames nobody in particular", "[vote]") {
  Blocks blocks{3};
  blocks.reports[0].answers[9] = blocks.reports[1].answers[9] = {4, 4, 4};
  const auto wrong = blocks.wrong();
  REQUIRE(wrong.size() == 2);
  CHECK(wrong[1].sm == 1);
  CHECK(wrong[1].witness == Witness::host);

  Blocks pair{2};
  pair.reports[1].answers[0].sum = 1;
  CHECK(pair.wrong().at(0).witness == Witness::no_majority);
}

TEST_CASE("a block that was preempted names both of its SMs", "[vote]") {
  Blocks blocks{3};
  blocks.reports[1].answers[0].sum = 1;
  CHECK_FALSE(blocks.wrong().at(0).moved_to_sm);
  blocks.reports[1].last_sm = 2;
  CHECK(blocks.wrong().at(0).moved_to_sm == 2U);
}

TEST_CASE("errors in two steps do not cancel", "[vote]") {
  kernels::Answer right;
  kernels::Answer wrong;
  for (const std::uint64_t sum : {10U, 20U}) right.add(sum);
  for (const std::uint64_t sum : {11U, 19U}) wrong.add(sum);
  CHECK(right.hash != wrong.hash);
}

TEST_CASE("a burn of any length runs every unit, and leaves the power limit once a minute at most", "[vote]") {
  std::vector<Unit> units;
  for (const auto& kind : unit_kinds()) units.push_back(kind.unit);
  for (const double seconds : {1.0, 30.0, 89.0, 3600.0}) {
    const Schedule schedule{units, true, Seconds{seconds}};
    std::set<Unit> seen;
    int falls = 0;
    bool was_at_limit = true;
    constexpr int moments = 20'000;
    for (int i = 0; i < moments; ++i) {
      const auto& turn = schedule.turn_at(Seconds{seconds * i / moments});
      seen.insert(turn.unit);
      const bool is_at_limit = turn.phase != Phase::other_units;
      falls += std::exchange(was_at_limit, is_at_limit) && !is_at_limit ? 1 : 0;
    }
    CHECK(seen.size() == units.size());
    CHECK(falls <= std::max(seconds / 60, 1.0));
    CHECK(was_at_limit);
  }
}

}  // namespace gpuinfo::burn
