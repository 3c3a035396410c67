#include <set>

#include "diagnostics/peer/peer.hpp"
#include "support/catch.hpp"

namespace gpuinfo::peer {

TEST_CASE("each two GPUs meet once, in as few rounds as can be", "[arithmetic]") {
  for (std::size_t count = 2; count <= 17; ++count) {
    const auto rounds = disjoint_rounds(count);
    CHECK(rounds.size() == count - 1 + (count % 2));
    std::multiset<Pair> met;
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

}  // namespace gpuinfo::peer
