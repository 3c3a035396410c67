#include "job/model/context_totals.hpp"

#include "support/catch.hpp"

namespace gpuinfo::job::model {

TEST_CASE("a request that NVML shows before its event is not taken for the context", "[totals]") {
  ContextTotals totals;
  totals.begin_process(1, Seconds{0});
  totals.take_sample({{1, 500 + 9000}}, Seconds{1});
  totals.add_request(1, 9000, ContextTotals::Memory::plain);
  totals.take_sample({{1, 500 + 9000}}, Seconds{2});
  CHECK(totals.read().knowledge == Contexts::Knowledge::partial);
  totals.take_sample({{1, 600 + 9000}}, Seconds{3});
  totals.end_process(1, Seconds{4});
  const auto contexts = totals.read();
  CHECK(contexts.knowledge == Contexts::Knowledge::whole);
  CHECK(std::ranges::max(contexts.levels, {}, &ContextLevel::bytes).bytes == 600);
  CHECK(contexts.levels.front().time == Seconds{0});
  CHECK(contexts.levels.back().bytes == 0);
}

TEST_CASE("what the driver's pool keeps is not taken for the context", "[totals]") {
  ContextTotals totals;
  totals.begin_process(1, Seconds{0});
  totals.add_request(1, 9000, ContextTotals::Memory::driver_pool);
  totals.remove_request(1, 9000, ContextTotals::Memory::driver_pool);
  for (int second = 1; second < 5; ++second) totals.take_sample({{1, 500 + 9000}}, Seconds{second});
  CHECK(totals.read().levels.back().bytes == 500);
}

TEST_CASE("a sweep of many processes keeps few levels, and its highest", "[totals]") {
  ContextTotals totals;
  for (int process = 1; process < 5000; ++process) {
    totals.begin_process(process, Seconds{process});
    totals.take_measurement(process, {Seconds{process}, process == 777 ? 900U : 500U}, Contexts::Knowledge::whole);
    totals.end_process(process, Seconds{process + 0.5});
  }
  const auto levels = totals.read().levels;
  CHECK(levels.size() < ContextTotals::most_levels);
  CHECK(std::ranges::max(levels, {}, &ContextLevel::bytes).bytes == 900);
  CHECK(levels.back().bytes == 0);
}

}  // namespace gpuinfo::job::model
