#pragma once

#include <cstddef>
#include <functional>

#include "core/units.hpp"

namespace gpuinfo::load {

struct Measurement {
  Seconds median{};
  double noise_ratio = 0;  // the samples' spread over their median
  std::size_t samples = 0;
};

// Takes at least five samples, and up to 200, until their noise is under 0.5% or the time budget is spent.
Measurement measure(const std::function<Seconds()>& sample, Seconds budget = Seconds{0.2});

// The host's time for one call, measured in batches of up to `batch` calls, after one batch to warm up.
Measurement measure_on_host(const std::function<void()>& call, int batch);

}  // namespace gpuinfo::load
