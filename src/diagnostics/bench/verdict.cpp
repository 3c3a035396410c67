// The rules that say whether a figure is normal. They use the card's own limits, and no table of models.

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "core/checks/bench.hpp"
#include "core/remedies.hpp"
#include "core/text.hpp"
#include "diagnostics/bench/bench.hpp"
#include "health/rules.hpp"

namespace gpuinfo::bench {
namespace {

// Healthy HBM reaches 0.85 to 0.98 of its limit and GDDR with ECC about 0.7; a healthy link reaches 0.65 to 0.9.
double lowest_normal_share(const Figure& figure) {
  const auto group = benchmark_named(figure.name).group;
  if (group == "memory") return 0.6;
  if (group == "compute") return 0.4;  // the limit assumes the boost clock, which a power cap may not allow
  const bool one_way_pinned = figure.name.ends_with(".pinned") && !figure.name.starts_with("bidirectional");
  return one_way_pinned && figure.size_bytes >= MiB ? 0.35 : 0;
}

std::string text_of(const Figure& figure) {
  return format_figure(figure.value, figure.name);
}

Check explain_low(CheckId id, const Figure& figure, const node::Identity& gpu) {
  const auto finding = fmt::format("{} is {}, only {} of its limit.", figure.name, text_of(figure),
                                   format_percent(*figure.peak_ratio()));
  if (figure.handicap && *figure.peak_ratio() >= figure.handicap->share_left * lowest_normal_share(figure))
    return {id, CheckStatus::skip, fmt::format("{} That was not judged, since {}.", finding, figure.handicap->cause)};
  if (!figure.disturbances.empty()) {
    return {id, CheckStatus::warn, fmt::format("{} The likely cause: {}.", finding, join(figure.disturbances, " and ")),
            "Measure again when the GPU is idle and cool."};
  }
  if (benchmark_named(figure.name).group == "transfer") {
    return {id, CheckStatus::warn,
            finding + " The likely cause: a slower PCIe link further up, a remote NUMA node, or an IOMMU.",
            remedies::or_tell_provider("Follow the GPU's PCIe path to the CPU with lspci -tv.")};
  }
  if (figure.sm_hertz) {
    return {id, CheckStatus::warn,
            fmt::format("{} The SM clock was {:.0f} MHz, with no throttle reason.", finding, *figure.sm_hertz / 1e6),
            health::remedy_for_stuck_clock(gpu)};
  }
  return {id, CheckStatus::warn, finding + " The likely cause: locked or lowered clocks.",
          remedies::or_tell_provider("Compare the clocks with their maxima in gpuinfo info -v.")};
}

Check check_figure(CheckId id, const Figure& figure, const node::Identity& gpu) {
  if (!figure.data.intact()) {
    auto check = figure.data.as_check(id, "");
    check.message = fmt::format("{}: {}", figure.name, check.message);
    return check;
  }
  if (!figure.valid()) {
    return {id, CheckStatus::incomplete,
            fmt::format("{} is invalid: {} is above the physical limit. The GPU misreports its clock or link, or its "
                        "timer is wrong.",
                        figure.name, text_of(figure)),
            remedies::or_tell_provider("Measure again, and see the clocks and the link with gpuinfo info -v.")};
  }
  if (figure.peak.failed()) return not_checked(id, figure.peak.unknown());
  if (figure.peak && *figure.peak_ratio() < lowest_normal_share(figure)) return explain_low(id, figure, gpu);
  return {id, CheckStatus::pass, ""};
}

std::optional<Check> check_group(std::string_view group, CheckId id, const Result& result, const node::Identity& gpu) {
  // A figure that could not be judged forbids a pass of its group.
  const auto weight = [](const Check& check) {
    return std::pair{std::max(check.status, CheckStatus::pass), check.status == CheckStatus::skip};
  };
  std::optional<Check> worst;
  std::vector<double> shares;
  bool disturbed = false;
  std::string why_no_norm;
  for (const auto& figure : result.figures) {
    if (benchmark_named(figure.name).group != group) continue;
    if (auto check = check_figure(id, figure, gpu); !worst || weight(check) > weight(*worst)) worst = std::move(check);
    if (figure.has_norm()) shares.push_back(*figure.peak_ratio());
    if (!figure.peak) why_no_norm = figure.peak.reason();
    disturbed = disturbed || !figure.disturbances.empty();
  }
  std::string left_out;
  for (const auto& name : result.left_out) {
    if (benchmark_named(name).group == group)
      left_out += fmt::format(" {} was left out, because {}.", name, load::describe(result.budget.neighbour));
  }
  if (!worst && !left_out.empty())
    return Check{id, CheckStatus::incomplete, left_out.substr(1), "Measure again when the GPU is idle."};
  for (const auto& name : result.lacking) {
    if (benchmark_named(name).group == group)
      left_out += fmt::format(" {} was left out, because this GPU or this build lacks that type.", name);
  }
  if (!worst && !left_out.empty()) return Check{id, CheckStatus::incomplete, left_out.substr(1)};
  if (!worst || worst->status != CheckStatus::pass) return worst;
  worst->message =
      shares.empty()
          ? fmt::format("The {} benchmarks' data was right. There is no norm for these figures{}{}.", group,
                        why_no_norm.empty() ? "" : ": ", why_no_norm)
          : fmt::format("The {} benchmarks' data was right, and their rates are normal: at least {} of the limit.",
                        group, format_percent(std::ranges::min(shares)));
  if (disturbed) worst->message += " Some figures were disturbed by throttling or by another process.";
  worst->message += left_out;
  return worst;
}

Check check_link(const LoadedLink& loaded) {
  const auto id = checks::pcie_link;
  const auto& link = loaded.link;
  if (const auto unknown = first_unknown(link.generation, link.max_generation, link.width, link.max_width))
    return not_checked(id, *unknown);
  if (loaded.virtualized.failed()) return not_checked(id, loaded.virtualized.unknown());
  // Clouds and desktop boards often wire only half the lanes. So where the slot's width cannot be seen, half the card's
  // width passes.
  auto lanes_due = loaded.slot_width && !loaded.virtualized.is(true) ? std::min(*link.max_width, *loaded.slot_width)
                                                                     : *link.max_width / 2;
  if (loaded.least_lanes_built > 0) lanes_due = std::min(lanes_due, loaded.least_lanes_built);
  const auto state = fmt::format("Under load the PCIe link runs at generation {} x{}, of a possible {} x{}.",
                                 *link.generation, *link.width, *link.max_generation, *link.max_width);
  if (*link.generation >= *link.max_generation && *link.width >= lanes_due) return {id, CheckStatus::pass, state};
  return {id, CheckStatus::warn, state,
          remedies::or_tell_provider("Reseat the card and its riser, and check the slot's settings in the firmware.")};
}

Check check_requirement(const Requirement& requirement, std::optional<double> value) {
  const auto id = checks::bench_required;
  if (!value) return {id, CheckStatus::incomplete, fmt::format("{} has no valid figure.", requirement.name)};
  const bool lower_is_better = benchmark_named(requirement.name).quantity == Quantity::seconds;
  const bool met = lower_is_better ? *value <= requirement.value : *value >= requirement.value;
  return {id, met ? CheckStatus::pass : CheckStatus::fail,
          fmt::format("{} is {}, and has to be at {} {}.", requirement.name, format_figure(*value, requirement.name),
                      lower_is_better ? "most" : "least", format_figure(requirement.value, requirement.name))};
}

}  // namespace

Reading<double> Figure::peak_ratio() const {
  return peak.map([&](double limit) { return value / limit; });
}

bool Figure::has_norm() const {
  return peak && lowest_normal_share(*this) > 0;
}

bool Figure::valid() const {
  return data.intact() && std::isfinite(value) && value > 0 && (!peak || *peak_ratio() <= highest_possible_share);
}

std::string format_figure(double value, const std::string& benchmark) {
  const auto quantity = benchmark_named(benchmark).quantity;
  if (quantity == Quantity::seconds) return format_duration(Seconds{value});
  return quantity == Quantity::flops ? format_compute_rate(value, benchmark) : format_rate(value);
}

std::vector<Check> judge(const Result& result, const std::vector<Requirement>& requirements,
                         const node::Identity& gpu) {
  std::vector<Check> checks;
  for (const auto& [group, id] : {std::pair{"memory", checks::bench_memory},
                                  {"transfer", checks::bench_transfer},
                                  {"latency", checks::bench_latency},
                                  {"compute", checks::bench_compute}}) {
    if (auto check = check_group(group, id, result, gpu)) checks.push_back(*std::move(check));
  }
  if (result.link) checks.push_back(check_link(*result.link));
  for (const auto& requirement : requirements) {
    if (benchmark_named(requirement.name).group == "peer") continue;
    const auto figure = std::ranges::find(result.figures, requirement.name, &Figure::name);
    checks.push_back(check_requirement(
        requirement, figure != result.figures.end() && figure->valid() ? std::optional{figure->value} : std::nullopt));
  }
  return checks;
}

std::vector<Check> check_peer_requirements(const peer::Result& peers, const std::vector<Requirement>& requirements) {
  std::optional<double> slowest;
  const auto is_valid = [](const peer::Direction& each) { return bool{each.copy_rate()}; };
  if (peers.finished && std::ranges::all_of(peers.directions, is_valid))
    slowest = *std::ranges::min(peers.directions, {}, [](const peer::Direction& each) {
                 return *each.copy_rate();
               }).copy_rate();
  std::vector<Check> checks;
  for (const auto& requirement : requirements) {
    if (benchmark_named(requirement.name).group == "peer") checks.push_back(check_requirement(requirement, slowest));
  }
  return checks;
}

}  // namespace gpuinfo::bench
