// The pure parts of a load: its memory budget, its telemetry, and the arithmetic that bench verifies.

#include "load/memory_budget.hpp"

#include "support/catch.hpp"

namespace gpuinfo::load {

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

TEST_CASE("a lack of host memory is no internal error", "[budget]") {
  CHECK(problem_of(std::bad_alloc{}).kind == ErrorKind::out_of_memory);
}

}  // namespace gpuinfo::load
