#include "report/picture.hpp"

#include "support/catch.hpp"

namespace gpuinfo::report::picture {

TEST_CASE("a thinned chart keeps a spike and a dip of one sample, at their positions", "[thinning]") {
  LineChart chart{.lines = {{"flat", std::vector<double>(10'000, 5)}}};
  for (int i = 0; i < 10'000; ++i) chart.positions.push_back(i);
  chart.lines[0].values[4321] = 9;
  chart.lines[0].values[4322] = missing;
  chart.lines[0].values[77] = 1;
  const auto thin = thinned(chart, 50);
  const auto position_of = [&](double value) {
    const auto& values = thin.lines[0].values;
    return thin.positions.at(static_cast<std::size_t>(std::ranges::find(values, value) - values.begin()));
  };
  CHECK(thin.positions.size() <= 52);
  CHECK(position_of(9) == 4321);
  CHECK(position_of(1) == 77);
}

}  // namespace gpuinfo::report::picture
