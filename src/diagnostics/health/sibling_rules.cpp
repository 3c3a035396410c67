#include <algorithm>

#include <fmt/format.h>

#include "core/statistics.hpp"
#include "diagnostics/health/finding.hpp"
#include "diagnostics/health/rules.hpp"

namespace gpuinfo::health {
namespace {

// Transfers depend on the slot and latencies on the host, so only what the card alone decides is compared.
bool is_comparable(const bench::Figure& figure) {
  const auto group = bench::benchmark_named(figure.name).group;
  return (group == "memory" || group == "compute") && figure.valid() &&
         std::ranges::count(figure.disturbances, bench::another_process) == 0;
}

}  // namespace

Check check_nvlinks(const Gpu& gpu, const std::vector<const Gpu*>& identical, const Thresholds& thresholds) {
  const std::string id = "health.nvlink";
  const auto* remedy = "Reset the GPUs. If the links stay down, have the bridge or the board inspected.";
  const auto& links = gpu.health.nvlinks;
  if (gpu.id.mig_enabled.is(true)) return {id, skip, "Not checked: MIG turns NVLink off."};
  if (!links) return not_checked(id, {links.reason(), links.unknown().failed || thresholds.nvlinks.has_value()});
  const auto active = links->active;
  const auto state = fmt::format("{} active", format_count(active, "NVLink"));
  if (thresholds.nvlinks && active < *thresholds.nvlinks)
    return {id, fail, fmt::format("{}, not the {} expected.", state, *thresholds.nvlinks), remedy};

  // A PCIe card with no bridge has all its links down, and is healthy. On a baseboard, the links are always wired.
  std::vector<double> others;
  for (const auto* other : identical) {
    if (other->health.nvlinks && !other->id.mig_enabled.is(true)) others.push_back(other->health.nvlinks->active);
  }
  const bool on_a_board = gpu.health.fabric || gpu.id.name.value_or("").find("SXM") != std::string::npos;
  const bool may_be_unbridged = active == 0 && !on_a_board;
  if (!others.empty() && !may_be_unbridged && active < median(others)) {
    return {id, warn, fmt::format("{}, but identical GPUs have {:.0f}.", state, median(others)), remedy};
  }
  if (links->recoveries.value_or(0) > 0)
    return {id, warn, fmt::format("{}, but links had to recover {}.", state, format_count(*links->recoveries, "time")),
            remedy};
  if (active == 0 && !thresholds.nvlinks)
    return {id, skip,
            "No NVLink is active, as on a card without links or a bridge. --expect-nvlinks would judge that."};
  return {id, pass, state + "."};
}

std::optional<Check> check_against_siblings(const bench::Result& own,
                                            const std::vector<const bench::Result*>& identical,
                                            const Thresholds& thresholds) {
  std::optional<Check> verdict;
  double widest_gap = thresholds.sibling_gap;
  for (const auto& figure : own.figures) {
    std::vector<double> others;
    for (const auto* other : identical) {
      const auto same = std::ranges::find(other->figures, figure.name, &bench::Figure::name);
      if (same != other->figures.end() && is_comparable(*same) && same->size_bytes == figure.size_bytes)
        others.push_back(same->value);
    }
    if (others.empty() || !is_comparable(figure)) continue;
    if (!verdict) verdict = {"bench.outlier", pass, "It keeps up with the identical GPUs of this node."};
    const double gap = 1 - (figure.value / median(others));
    if (gap < widest_gap) continue;
    widest_gap = gap;
    verdict = {"bench.outlier", warn,
               fmt::format("{} is {} behind the identical GPUs of this node.", figure.name, format_percent(gap)),
               "Compare their clocks, temperatures and power limits with gpuinfo info -v."};
  }
  return verdict;
}

}  // namespace gpuinfo::health
