#pragma once

#include <algorithm>
#include <thread>

#include "core/units.hpp"

namespace gpuinfo {

// CUDA has no wait with a deadline. Each pause is a tenth of the wait so far, so a short wait stays short.
template <class Condition>
bool poll_until(const Condition& done, Seconds limit) {
  for (const Stopwatch waited; !done();) {
    if (waited.elapsed() >= limit) return false;
    std::this_thread::sleep_for(std::min(waited.elapsed() / 10, Seconds{0.002}));
  }
  return true;
}

}  // namespace gpuinfo
