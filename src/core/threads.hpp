#pragma once

#include <cstddef>
#include <future>
#include <vector>

namespace gpuinfo {

// Runs work(0) to work(count - 1) at once, waits for all, and rethrows the first exception.
template <class Work>
void run_on_threads(std::size_t count, const Work& work) {
  std::vector<std::future<void>> running;
  running.reserve(count);
  for (std::size_t i = 0; i < count; ++i) running.push_back(std::async(std::launch::async, [&work, i] { work(i); }));
  for (auto& each : running) each.get();
}

}  // namespace gpuinfo
