#include "core/statistics.hpp"

#include <algorithm>
#include <cmath>

namespace gpuinfo {

double quantile(std::vector<double> values, double share) {
  std::ranges::sort(values);
  const double place = share * static_cast<double>(values.size() - 1);
  const auto below = static_cast<std::size_t>(place);
  return std::lerp(values.at(below), values.at(std::min(below + 1, values.size() - 1)), place - std::floor(place));
}

double median(std::vector<double> values) {
  return quantile(std::move(values), 0.5);
}

double robust_spread(std::vector<double> values) {
  const double centre = median(values);
  for (auto& value : values) value = std::abs(value - centre);
  return 1.4826 * median(std::move(values));
}

}  // namespace gpuinfo
