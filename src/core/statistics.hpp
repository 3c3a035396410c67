#pragma once

#include <vector>

namespace gpuinfo {

// Interpolates between the nearest two values. There has to be at least one.
double quantile(std::vector<double> values, double share);
double median(std::vector<double> values);

// An estimate of the standard deviation, from the median absolute deviation, that outliers do not move.
double robust_spread(std::vector<double> values);

}  // namespace gpuinfo
