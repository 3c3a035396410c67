#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "core/units.hpp"

namespace gpuinfo::job::measure {

struct SteadyGrowth {
  std::uint64_t bytes = 0;  // added during it
  std::uint64_t first_half_bytes = 0;
  Seconds start{};
  Seconds middle{};
  Seconds last_rise{};
  double bytes_per_second = 0;  // in its later half

  [[nodiscard]] Seconds duration() const { return last_rise - start; }
};

// The longest growth that is steady and has not stopped, in the floors of a run's stretches. A cache that has filled
// has stopped, or is slowing down; one that is emptied again and again never passes its earlier high. The sizes do not
// matter.
std::optional<SteadyGrowth> find_steady_growth(std::span<const std::uint64_t> floors, std::span<const Seconds> ends);

}  // namespace gpuinfo::job::measure
