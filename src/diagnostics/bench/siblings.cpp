#include <algorithm>

#include <fmt/format.h>

#include "core/checks/bench.hpp"
#include "core/statistics.hpp"
#include "diagnostics/bench/bench.hpp"

namespace gpuinfo::bench {
namespace {

// Only memory and compute figures are compared, because transfers depend on the slot and latencies on the host.
bool is_comparable(const Figure& figure) {
  const auto group = benchmark_named(figure.name).group;
  return (group == "memory" || group == "compute") && figure.valid() && !figure.handicap &&
         std::ranges::count(figure.disturbances, another_process) == 0;
}

}  // namespace

std::optional<Check> check_against_siblings(const Result& own, const std::vector<const Result*>& identical,
                                            double allowed_gap) {
  std::optional<Check> verdict;
  double widest_gap = allowed_gap;
  for (const auto& figure : own.figures) {
    std::vector<double> others;
    for (const auto* other : identical) {
      const auto same = std::ranges::find(other->figures, figure.name, &Figure::name);
      if (same != other->figures.end() && is_comparable(*same) && same->size_bytes == figure.size_bytes)
        others.push_back(same->value);
    }
    if (others.empty() || !is_comparable(figure)) continue;
    if (!verdict)
      verdict = {checks::bench_outlier, CheckStatus::pass, "This GPU keeps up with the identical GPUs of this node."};
    const double gap = 1 - (figure.value / median(others));
    // At the power cap, healthy chips of one model run at clocks that are further apart.
    const bool is_throttled = benchmark_named(figure.name).group == "compute" && !figure.disturbances.empty();
    if (gap < widest_gap || (is_throttled && gap < 2 * allowed_gap)) continue;
    widest_gap = gap;
    verdict = {checks::bench_outlier, CheckStatus::warn,
               fmt::format("{} is {} behind the identical GPUs of this node.", figure.name, format_percent(gap)),
               "Compare the GPUs' clocks, temperatures and power limits with gpuinfo info -v."};
  }
  return verdict;
}

}  // namespace gpuinfo::bench
