#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/units.hpp"
#include "node/gpu.hpp"

// What a sampler sees of a GPU over time. Nothing here grows with the length of the run.
namespace gpuinfo::node {

struct Sample {
  Seconds time{};  // since the sampler's start
  Reading<double> power_watts{};
  Reading<double> sm_hertz{};
  Reading<double> memory_hertz{};
  Reading<double> celsius{};
  Reading<double> memory_celsius{};
  Reading<Slowdowns> slowdowns{};
};

// Why some samples lack a value. widen() keeps the first reason, but a failed query replaces an unsupported one.
using Gap = std::optional<Unknown>;
void widen(Gap& gap, const Gap& other);

// One sensor over several samples. A failed sample is left out of the statistics, and recorded in gap().
class SensorSummary {
 public:
  SensorSummary() = default;
  explicit SensorSummary(const Reading<double>& value);

  void merge(const SensorSummary& other);

  [[nodiscard]] Reading<double> least() const { return if_any(least_); }
  [[nodiscard]] Reading<double> mean() const { return if_any(sum_ / static_cast<double>(count_)); }
  [[nodiscard]] Reading<double> peak() const { return if_any(peak_); }
  [[nodiscard]] const Gap& gap() const { return gap_; }

  // For process/wire.hpp.
  static auto with_members(auto& self, const auto& use) {
    return use(self.count_, self.sum_, self.least_, self.peak_, self.gap_);
  }

 private:
  [[nodiscard]] Reading<double> if_any(double value) const;

  std::uint64_t count_ = 0;
  double sum_ = 0;
  double least_ = std::numeric_limits<double>::infinity();
  double peak_ = -std::numeric_limits<double>::infinity();
  Gap gap_;
};

// In how many of the samples each throttle reason held.
struct SlowdownCounts {
  std::uint64_t samples = 0;
  std::uint64_t power_cap = 0;
  std::uint64_t software_thermal = 0;
  std::uint64_t hardware = 0;  // includes the next two
  std::uint64_t power_brake = 0;
  std::uint64_t hardware_thermal = 0;
  Gap gap{};

  static SlowdownCounts of(const Reading<Slowdowns>& now);
  void merge(const SlowdownCounts& other);
  [[nodiscard]] Reading<std::vector<std::string>> names() const;
};

// Consecutive samples, summed up.
struct Interval {
  Seconds start{};
  std::uint64_t samples = 0;
  SensorSummary power_watts{};
  SensorSummary sm_hertz{};
  SensorSummary memory_hertz{};
  SensorSummary celsius{};
  SensorSummary memory_celsius{};
  SlowdownCounts slowdowns{};

  static Interval of(const Sample& sample);
  void merge(const Interval& later);
};

struct HeardXids {
  std::map<unsigned, std::uint64_t> counts{};  // by Xid
  Gap gap{};
};

class Telemetry {
 public:
  // When the series is full, neighbouring intervals are merged, which keeps every peak.
  static constexpr std::size_t most_intervals = 256;

  void add(const Sample& sample);
  void add(const HeardXids& heard);
  // Records that samples and Xids are missing, because the sampler did not run or ended early.
  void add_gap(const Unknown& why);

  [[nodiscard]] const Interval& whole() const { return whole_; }
  [[nodiscard]] const std::vector<Interval>& series() const { return series_; }
  [[nodiscard]] const HeardXids& xids() const { return xids_; }

 private:
  Interval whole_;
  std::vector<Interval> series_;
  std::uint64_t samples_per_interval_ = 1;
  HeardXids xids_;
};

// All that was seen of a GPU while it was loaded.
struct Conditions {
  Gpu before{};  // these two have the readings of Topics::counters
  Gpu after{};
  Telemetry telemetry{};
  bool beside_job = false;
};

}  // namespace gpuinfo::node
