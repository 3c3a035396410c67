#include "load/measure.hpp"

#include "core/statistics.hpp"
#include "process/signals.hpp"

namespace gpuinfo::load {

Measurement measure(const std::function<Seconds()>& sample, Seconds budget) {
  constexpr std::size_t fewest_samples = 5;
  constexpr std::size_t most_samples = 200;
  constexpr double low_noise = 0.005;

  const Stopwatch spent;
  for (std::vector<double> seconds;;) {
    process::throw_if_stop_requested();
    seconds.push_back(sample().count());
    if (seconds.size() < fewest_samples) continue;
    const double centre = median(seconds);
    const Measurement result{Seconds{centre}, centre > 0 ? robust_spread(seconds) / centre : 0, seconds.size()};
    if (result.noise_ratio < low_noise || seconds.size() == most_samples || spent.elapsed() > budget) return result;
  }
}

Measurement measure_on_host(const std::function<void()>& call, int batch) {
  const auto sample = [&] {
    const Stopwatch stopwatch;
    int calls = 0;
    // Beside a busy process, each call may wait for a time slice, so a batch also ends after 2 ms.
    for (; calls < batch && (calls == 0 || stopwatch.elapsed() < Seconds{0.002}); ++calls) call();
    return stopwatch.elapsed() / calls;
  };
  sample();
  return measure(sample, Seconds{0.02});
}

}  // namespace gpuinfo::load
