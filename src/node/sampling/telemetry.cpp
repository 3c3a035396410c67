#include "node/sampling/telemetry.hpp"

#include <algorithm>

namespace gpuinfo::node {
namespace {

Unknown reason_for(const Gap& gap) {
  return gap.value_or(Unknown{"no sample was taken", true});
}

}  // namespace

void widen(Gap& gap, const Gap& other) {
  if (other && (!gap || (other->failed && !gap->failed))) gap = other;
}

SensorSummary::SensorSummary(const Reading<double>& value) : gap_{first_unknown(value)} {
  if (!value) return;
  count_ = 1;
  sum_ = least_ = peak_ = *value;
}

void SensorSummary::merge(const SensorSummary& other) {
  count_ += other.count_;
  sum_ += other.sum_;
  least_ = std::min(least_, other.least_);
  peak_ = std::max(peak_, other.peak_);
  widen(gap_, other.gap_);
}

Reading<double> SensorSummary::if_any(double value) const {
  if (count_ == 0) return reason_for(gap_);
  return value;
}

SlowdownCounts SlowdownCounts::of(const Reading<Slowdowns>& now) {
  if (!now) return {.gap = now.unknown()};
  const auto one_if = [](bool held) { return held ? 1U : 0U; };
  return {1,
          one_if(now->power_cap),
          one_if(now->software_thermal),
          one_if(now->hardware),
          one_if(now->power_brake),
          one_if(now->hardware_thermal)};
}

void SlowdownCounts::merge(const SlowdownCounts& other) {
  samples += other.samples;
  power_cap += other.power_cap;
  software_thermal += other.software_thermal;
  hardware += other.hardware;
  power_brake += other.power_brake;
  hardware_thermal += other.hardware_thermal;
  widen(gap, other.gap);
}

Reading<std::vector<std::string>> SlowdownCounts::names() const {
  if (samples == 0) return reason_for(gap);
  std::vector<std::string> seen;
  if (power_cap > 0) seen.emplace_back("power cap");
  if (software_thermal > 0) seen.emplace_back("thermal slowdown");
  if (hardware > 0) seen.emplace_back(power_brake > 0 ? "power brake" : "hardware slowdown");
  return seen;
}

Interval Interval::of(const Sample& sample) {
  return {sample.time,
          1,
          SensorSummary{sample.power_watts},
          SensorSummary{sample.sm_hertz},
          SensorSummary{sample.memory_hertz},
          SensorSummary{sample.celsius},
          SensorSummary{sample.memory_celsius},
          SlowdownCounts::of(sample.slowdowns)};
}

void Interval::merge(const Interval& later) {
  samples += later.samples;
  power_watts.merge(later.power_watts);
  sm_hertz.merge(later.sm_hertz);
  memory_hertz.merge(later.memory_hertz);
  celsius.merge(later.celsius);
  memory_celsius.merge(later.memory_celsius);
  slowdowns.merge(later.slowdowns);
}

void Telemetry::add(const Sample& sample) {
  const auto interval = Interval::of(sample);
  whole_.merge(interval);
  if (!series_.empty() && series_.back().samples < samples_per_interval_) {
    series_.back().merge(interval);
    return;
  }
  if (series_.size() == most_intervals) {
    for (std::size_t i = 0; i < most_intervals / 2; ++i) {
      auto pair = series_[2 * i];
      pair.merge(series_[(2 * i) + 1]);
      series_[i] = pair;
    }
    series_.resize(most_intervals / 2);
    samples_per_interval_ *= 2;
  }
  series_.push_back(interval);
}

void Telemetry::add(const HeardXids& heard) {
  for (const auto& [xid, count] : heard.counts) xids_.counts[xid] += count;
  widen(xids_.gap, heard.gap);
}

void Telemetry::add_gap(const Unknown& why) {
  auto nothing = Interval::of({{}, why, why, why, why, why, why});
  nothing.samples = 0;
  whole_.merge(nothing);
  widen(xids_.gap, why);
}

}  // namespace gpuinfo::node
