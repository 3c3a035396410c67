#include "job/diagnose/comparison.hpp"

#include <algorithm>
#include <numeric>

#include <fmt/format.h>

#include "core/checks/job.hpp"
#include "core/text.hpp"

namespace gpuinfo::job::diagnose {
namespace {

constexpr double odd_rank_excess = 0.1;

// Each function's sites, by rising line.
using SitesByFunction =
    std::map<std::pair<std::string, std::string>, std::vector<std::pair<model::Frame, std::uint64_t>>>;

SitesByFunction by_function(const Footprint& footprint) {
  SitesByFunction functions;
  for (const auto& [frame, bytes] : footprint.bytes_by_site) {
    // The two runs may have been started from different folders.
    const auto path = model::portable_path(frame);
    functions[{path.substr(path.rfind('/') + 1), frame.function}].emplace_back(frame, bytes);
  }
  return functions;
}

std::string where_it_grew(const Footprint& usual, const Footprint& odd) {
  const auto sites = sites_that_grew(usual, odd);
  if (sites.empty()) return "";
  return fmt::format(" It holds {} more at {}.", format_bytes(sites.front().bytes()), sites.front().name);
}

}  // namespace

Footprint footprint_of(std::string title, int device_index, const Analysis& analysis, const model::Sites& sites) {
  Footprint footprint{std::move(title), device_index, analysis.coverage != Coverage::none,
                      analysis.peak_requested_bytes.value_or(analysis.at_end.requested_bytes), analysis.peak_roles};
  for (const auto& use : analysis.sites)
    footprint.bytes_by_site[sites.frame(use.site).value_or(model::Frame{"", 0, sites.name(use.site)})] +=
        use.bytes_at_peak;
  if (!analysis.out_of_memory.empty()) footprint.failure = analysis.out_of_memory.back().diagnosis;
  return footprint;
}

std::vector<Increase> sites_that_grew(const Footprint& before, const Footprint& after) {
  auto earlier = by_function(before);
  std::vector<Increase> increases;
  for (const auto& [function, sites] : by_function(after)) {
    const auto& twins = earlier[function];
    const auto line_of = [](const auto& site) { return site.first.line; };
    // An edit further up the file shifts all of a function's lines alike.
    const auto shift = twins.size() == sites.size() ? line_of(sites.front()) - line_of(twins.front()) : 0;
    for (const auto& [frame, bytes] : sites) {
      const auto twin = std::ranges::lower_bound(twins, frame.line - shift, {}, line_of);
      const auto before_bytes = twin != twins.end() && line_of(*twin) == frame.line - shift ? twin->second : 0;
      if (bytes > before_bytes) increases.push_back({model::describe_briefly(frame), before_bytes, bytes});
    }
  }
  std::ranges::stable_sort(increases, std::greater{}, &Increase::bytes);
  return increases;
}

OddRank find_odd_rank(const std::vector<Footprint>& ranks) {
  const auto id = checks::snapshot_ranks;
  std::vector<std::size_t> order(ranks.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t place) {
    return std::pair{ranks[place].failure.has_value(), ranks[place].requested_bytes};
  });
  const auto& odd = ranks[order.back()];
  const auto& usual = ranks[order[(order.size() - 2) / 2]];

  std::vector<std::string> failed;
  for (const auto& rank : ranks) {
    if (rank.failure) failed.push_back(rank.title);
  }
  if (!failed.empty() && failed.size() < ranks.size()) {
    const auto names = failed.size() <= 4 ? join(failed, ", ") : odd.title + " and others";
    return {order.back(),
            {id, CheckStatus::warn,
             fmt::format("{} of {} ranks ran out of memory: {}.{}", failed.size(), ranks.size(), names,
                         where_it_grew(usual, odd))}};
  }
  if (std::ranges::count(ranks, odd.is_of_peak, &Footprint::is_of_peak) != std::ssize(ranks))
    return {{}, {id, CheckStatus::skip, "The ranks' peaks cannot be compared, since some files have no history."}};
  if (odd.requested_bytes > 0 && ratio(usual.requested_bytes, odd.requested_bytes) < 1 / (1 + odd_rank_excess)) {
    return {order.back(),
            {id, CheckStatus::warn,
             fmt::format("The odd rank is {}, which needs {} against the others' {}.{}", odd.title,
                         format_bytes(odd.requested_bytes), format_bytes(usual.requested_bytes),
                         where_it_grew(usual, odd))}};
  }
  return {
      {},
      {id, CheckStatus::pass,
       fmt::format("None of {} ranks needs {} more than the others.", ranks.size(), format_percent(odd_rank_excess))}};
}

}  // namespace gpuinfo::job::diagnose
