#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/check.hpp"
#include "core/reading.hpp"
#include "gpuinfo/signature.hpp"

namespace gpuinfo::kernel {

// The indices count elements from the array's start, so the element just before the array is -1.
struct Changes {
  std::uint64_t count = 0;
  std::int64_t first_index = 0;
  std::int64_t last_index = 0;
};

// `least`, `most` and `mean` cover only the finite elements.
struct Summary {
  Reading<double> least{};
  Reading<double> most{};
  Reading<double> mean{};
  std::uint64_t not_finite = 0;
  std::vector<double> first_values{};
};

struct ArrayReport {
  Parameter parameter;
  std::uint64_t count = 0;
  Changes inside{};
  Changes outside{};
  Summary summary{};
};

// Compares an array and its guard bands before and after a launch.
ArrayReport inspect(const Parameter& parameter, std::string_view before, std::string_view after,
                    std::uint64_t guard_bytes);

std::vector<Check> check_arrays(const std::vector<ArrayReport>& arrays, std::uint64_t guard_bytes);

}  // namespace gpuinfo::kernel
