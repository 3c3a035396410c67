#include "job/fit/search.hpp"

#include <algorithm>
#include <climits>
#include <cmath>
#include <ranges>

#include "gpuinfo/error.hpp"

namespace gpuinfo::job::fit {
namespace {

// Not 1, which batch normalisation refuses, and at which a job's growth is lost among its constants.
constexpr std::uint64_t usual_first_value = 8;

// A leap that is based on one trial, or on none that shows growth; and the longest of any.
constexpr std::uint64_t blind_leap = 16;
constexpr std::uint64_t longest_leap = 256;

// A trial that runs out measures nothing, so a long leap aims below the full card.
constexpr double share_for_long_leap = 0.95;

// While there have been fewer, a trial may serve only to sharpen the answer.
constexpr unsigned expected_trials = 6;

std::uint64_t five_percent_more(std::uint64_t units) {
  return units + divide_up(units, 20);
}

}  // namespace

Search::Search(const Range& range)
    : unit_{range.multiple_of},
      least_{divide_up(range.from.value_or(1), unit_)},
      most_{range.to.value_or(INT_MAX) / unit_},
      first_{range.from ? least_ : std::min(divide_up(usual_first_value, unit_), most_)},
      has_upper_end_{range.to.has_value()} {
  if (least_ > most_) throw UsageError{"No value is left between --from and --to."};
}

void Search::note_fit(std::uint64_t value, Demands demands) {
  ++trial_count_;
  fits_[value / unit_] = std::move(demands);
  const auto is_flat = [](const Forecast& each) { return each.extrapolation.is_flat(); };
  flat_count_ = fits_.size() > 1 && std::ranges::all_of(forecasts(), is_flat) ? flat_count_ + 1 : 0;
  if (misfit_ && largest_forecast_to_fit(forecasts(), 1) < *misfit_) misfit_count_ = 0;
}

void Search::note_misfit(std::uint64_t value, const Demands& demands) {
  ++trial_count_;
  const auto is_far_over = [](const GpuDemand& gpu) { return ratio(gpu.need.least_bytes, gpu.card_bytes) > 1.1; };
  if (fits_.size() > 1) misfit_count_ += std::ranges::any_of(std::views::values(demands), is_far_over) ? 3U : 1U;
  misfit_ = value / unit_;
}

std::optional<std::uint64_t> Search::largest_fit() const {
  return fits_.empty() ? std::nullopt : std::optional{fits_.rbegin()->first * unit_};
}

std::optional<std::uint64_t> Search::smallest_misfit() const {
  return misfit_ ? std::optional{*misfit_ * unit_} : std::nullopt;
}

std::optional<std::uint64_t> Search::next() const {
  const auto units = next_units();
  return units ? std::optional{*units * unit_} : std::nullopt;
}

std::vector<Search::Forecast> Search::forecasts() const {
  std::vector<Forecast> all;
  for (const auto& [gpu, last] : fits_.rbegin()->second) {
    std::vector<Point> points;
    for (const auto& [units, demands] : fits_) {
      if (demands.contains(gpu)) points.push_back({static_cast<double>(units), &demands.at(gpu)});
    }
    if (points.size() > 1) all.push_back({Extrapolation{points}, &last});
  }
  return all;
}

std::optional<double> Search::bytes_per_unit() const {
  const auto all = fits_.empty() ? std::vector<Forecast>{} : forecasts();
  if (all.empty()) return std::nullopt;
  const auto& fullest = *std::ranges::max_element(
      all, {}, [](const Forecast& each) { return ratio(each.last->need.bytes, each.last->card_bytes); });
  const auto at = static_cast<double>(fits_.rbegin()->first);
  return (fullest.extrapolation.need_at(at + 1) - fullest.extrapolation.need_at(at)) / static_cast<double>(unit_);
}

Search::Units Search::largest_forecast_to_fit(const std::vector<Forecast>& forecasts, double share_of_card) const {
  const auto fits = [&](Units units) {
    return std::ranges::all_of(forecasts, [&](const Forecast& each) {
      return each.extrapolation.need_at(static_cast<double>(units)) <=
             share_of_card * static_cast<double>(saturating_subtract(each.last->card_bytes, each.last->withheld_bytes));
    });
  };
  auto low = fits_.rbegin()->first;
  for (auto high = std::min(most_, low * longest_leap) + 1; high - low > 1;) {
    const auto middle = low + ((high - low) / 2);
    (fits(middle) ? low : high) = middle;
  }
  return low;
}

// As far as would fit if all of the need grew in proportion, but at least twice the first.
Search::Units Search::second_trial() const {
  auto leap = static_cast<double>(blind_leap);
  for (const auto& [gpu, demand] : fits_.begin()->second) {
    const auto fixed = demand.need.context_bytes;
    leap = std::min(leap, ratio(saturating_subtract(demand.card_bytes, fixed),
                                std::max<std::uint64_t>(saturating_subtract(demand.need.bytes, fixed), 1)));
  }
  return static_cast<Units>(static_cast<double>(fits_.begin()->first) * std::max(share_for_long_leap * leap, 2.0));
}

// The forecast has been too high. It is seldom off by much, so the first step back is only just enough to end the
// search.
Search::Units Search::back_off(Units fit, Units misfit) const {
  const auto middle = static_cast<Units>(std::round(std::sqrt(static_cast<double>(fit) * static_cast<double>(misfit))));
  if (misfit_count_ == 0 || misfit_count_ > 2) return middle;
  const auto stepped = misfit_count_ == 1 ? divide_up(misfit * 20, 21) : misfit * 10 / 11;
  return std::max(stepped, middle);
}

std::optional<Search::Units> Search::next_units() const {
  if (fits_.empty() && !misfit_) return first_;
  if (fits_.empty()) return *misfit_ > least_ ? std::optional{std::max(least_, *misfit_ / 4)} : std::nullopt;
  const auto fit = fits_.rbegin()->first;
  const auto highest = misfit_ ? *misfit_ - 1 : most_;
  if (fit == highest) return std::nullopt;
  const auto within_range = [&](Units units) { return std::clamp(units, fit + 1, highest); };
  const bool is_close = misfit_ && *misfit_ <= five_percent_more(fit);
  if (fits_.size() == 1) {
    if (is_close) return std::nullopt;
    return within_range(misfit_ ? back_off(fit, *misfit_) : second_trial());
  }
  if (flat_count_ > 0 && !misfit_) {
    if (has_upper_end_) return most_;
    return flat_count_ == 1 ? std::optional{within_range(fit * blind_leap)} : std::nullopt;
  }
  return next_by_forecast(fit, highest);
}

std::optional<Search::Units> Search::next_by_forecast(Units fit, Units highest) const {
  const auto within_range = [&](Units units) { return std::clamp(units, fit + 1, highest); };
  const bool is_close = misfit_ && *misfit_ <= five_percent_more(fit);
  const auto all = forecasts();
  const auto forecast = largest_forecast_to_fit(all, 1);
  const bool is_refuted = misfit_ && forecast >= *misfit_;
  const bool can_sharpen =
      !is_refuted && forecast > fit + (fit / 100) && trial_count_ + (is_close ? 0 : 1) < expected_trials;
  if (is_close) return can_sharpen ? std::optional{forecast} : std::nullopt;
  if (misfit_ && (is_refuted || trial_count_ > 2 * expected_trials)) return within_range(back_off(fit, *misfit_));
  const auto is_exact = [](const Forecast& each) { return each.last->need.basis == diagnose::Need::Basis::measured; };
  if (forecast > 2 * fit && !std::ranges::all_of(all, is_exact))
    return within_range(largest_forecast_to_fit(all, share_for_long_leap));
  if (can_sharpen || forecast > five_percent_more(fit)) return within_range(forecast);
  // If the job keeps fitting against the forecast, as when it adapts to the card, the steps grow.
  const auto surprises = saturating_subtract(trial_count_, expected_trials - 1);
  return within_range(fit + ((five_percent_more(fit) - fit) << std::min<std::uint64_t>(surprises, 8)));
}

}  // namespace gpuinfo::job::fit
