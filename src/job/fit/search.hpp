#pragma once

#include "job/fit/demand.hpp"

namespace gpuinfo::job::fit {

// Chooses each value to try from the needs that the earlier trials measured.
class Search {
 public:
  struct Range {
    std::optional<std::uint64_t> from{};
    std::optional<std::uint64_t> to{};
    std::uint64_t multiple_of = 1;
  };

  // By the GPU's UUID.
  using Demands = std::map<std::string, GpuDemand>;

  // Throws UsageError if the range has no value.
  explicit Search(const Range& range);

  // Nothing once a value that fits and one that does not are next to each other, or within 5%.
  [[nodiscard]] std::optional<std::uint64_t> next() const;

  void note_fit(std::uint64_t value, Demands demands);
  void note_misfit(std::uint64_t value, const Demands& demands);

  [[nodiscard]] std::optional<std::uint64_t> largest_fit() const;
  [[nodiscard]] std::optional<std::uint64_t> smallest_misfit() const;

  // How much more the fullest GPU needs for each further unit, at the largest fit.
  [[nodiscard]] std::optional<double> bytes_per_unit() const;

 private:
  // A value divided by Range::multiple_of.
  using Units = std::uint64_t;

  struct Forecast {
    Extrapolation extrapolation;
    const GpuDemand* last;
  };

  [[nodiscard]] std::vector<Forecast> forecasts() const;
  [[nodiscard]] Units largest_forecast_to_fit(const std::vector<Forecast>& forecasts, double share_of_card) const;
  [[nodiscard]] Units second_trial() const;
  [[nodiscard]] std::optional<Units> next_units() const;
  [[nodiscard]] std::optional<Units> next_by_forecast(Units fit, Units highest) const;
  [[nodiscard]] Units back_off(Units fit, Units misfit) const;

  std::uint64_t unit_;
  Units least_;
  Units most_;
  Units first_;
  bool has_upper_end_;
  std::map<Units, Demands> fits_;
  std::optional<Units> misfit_;
  unsigned trial_count_ = 0;
  unsigned misfit_count_ = 0;  // against the forecast, since it last agreed with the trials
  unsigned flat_count_ = 0;    // trials in a row that needed no more than the one before
};

}  // namespace gpuinfo::job::fit
