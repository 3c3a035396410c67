#include "report/picture.hpp"

#include <algorithm>
#include <cmath>
#include <set>

namespace gpuinfo::report::picture {

LineChart thinned(LineChart chart, std::size_t most_positions) {
  const auto count = chart.positions.size();
  if (count <= most_positions || chart.lines.empty()) return chart;
  const auto stretch = divide_up(count, std::max<std::size_t>(most_positions / 2 / chart.lines.size(), 1));
  std::set<std::size_t> kept{0, count - 1};
  for (const auto& [name, values] : chart.lines) {
    for (std::size_t start = 0; start < count; start += stretch) {
      auto lowest = start;
      auto highest = start;
      for (auto i = start; i < std::min(start + stretch, count); ++i) {
        if (std::isnan(values[lowest]) || values[i] < values[lowest]) lowest = i;
        if (std::isnan(values[highest]) || values[i] > values[highest]) highest = i;
      }
      kept.insert({lowest, highest});
    }
  }
  const auto thin = [&](auto& values) {
    std::remove_reference_t<decltype(values)> fewer;
    for (const auto i : kept) fewer.push_back(values[i]);
    values = std::move(fewer);
  };
  thin(chart.positions);
  for (auto& line : chart.lines) thin(line.values);
  if (chart.x.names.empty()) return chart;
  thin(chart.x.names);
  std::ranges::generate(chart.positions, [index = 0.0]() mutable { return index++; });
  return chart;
}

}  // namespace gpuinfo::report::picture
