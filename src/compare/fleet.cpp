#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include <fmt/format.h>

#include "compare/compare.hpp"
#include "core/checks/compare.hpp"
#include "core/statistics.hpp"

namespace gpuinfo::compare {
namespace {

struct Member {
  const SavedReport* report;
  const SavedGpu* gpu;
};

// Each GPU once for each command, by its latest report.
std::vector<Member> members_of(const std::vector<SavedReport>& reports) {
  std::vector<Member> members;
  std::unordered_map<std::string, std::size_t> place;
  for (const auto& report : reports) {
    for (const auto& gpu : report.gpus) {
      if (gpu.uuid.empty()) continue;
      const auto [known, is_new] = place.try_emplace(report.command + gpu.uuid, members.size());
      if (is_new) members.push_back({&report, &gpu});
      members[known->second] = {&report, &gpu};
    }
  }
  return members;
}

// Pairs the latest reports of two different commands on one GPU, the earlier first. Commands such as check and bench
// measure some of the same figures.
std::set<Runs> pairs_across_commands(const std::vector<Member>& members) {
  std::unordered_map<std::string_view, Runs> by_gpu;
  std::set<Runs> pairs;
  for (const auto& [report, gpu] : members) {
    for (const auto* other : by_gpu[gpu->uuid]) pairs.insert({std::min(report, other), std::max(report, other)});
    by_gpu[gpu->uuid].push_back(report);
  }
  return pairs;
}

// The figures that a later report of another command measured again on the same GPU. They are left out of the fleet, or
// a GPU would be compared with itself.
std::set<const Metric*> superseded_figures(const std::set<Runs>& pairs) {
  std::set<const Metric*> superseded;
  for (const auto& pair : pairs) {
    for (const auto& gpu : pair.front()->gpus) {
      const auto later = std::ranges::find(pair.back()->gpus, gpu.uuid, &SavedGpu::uuid);
      if (later == pair.back()->gpus.end()) continue;
      for (const auto& metric : gpu.metrics) {
        if (std::ranges::count(later->metrics, metric.name, &Metric::name) > 0) superseded.insert(&metric);
      }
    }
  }
  return superseded;
}

// Returns how many figures could be judged.
std::uint64_t find_outliers(const std::vector<Member>& members, const std::set<const Metric*>& superseded,
                            double tolerance, Fleet& fleet) {
  auto& outliers = fleet.outliers;
  using Kind = std::tuple<std::string_view, const std::string*, std::uint64_t>;
  std::map<Kind, std::vector<double>> values;
  const auto for_each_figure = [&](const auto& visit) {
    for (const auto& member : members) {
      for (const auto& metric : member.gpu->metrics) {
        if (metric.is_figure() && !metric.disturbed && !superseded.contains(&metric))
          visit(member, metric, Kind{member.gpu->name, metric.name, metric.size_bytes});
      }
    }
  };
  for_each_figure([&](const Member&, const Metric& metric, const Kind& kind) { values[kind].push_back(metric.value); });

  std::map<Kind, std::pair<double, double>> norms;
  for (const auto& [kind, all] : values) {
    if (all.size() > 2) norms.emplace(kind, std::pair{median(all), robust_spread(all)});
  }

  std::uint64_t judged = 0;
  std::map<Kind, std::size_t> places;
  for_each_figure([&](const Member& member, const Metric& metric, const Kind& kind) {
    const auto [place, is_new] = places.try_emplace(kind, fleet.figures.size());
    if (is_new) fleet.figures.push_back({member.gpu->name, metric.name});
    auto& sample = fleet.figures[place->second].samples.emplace_back(
        FleetFigure::Sample{member.report, member.gpu, metric.value, 0});
    const auto& all = values.at(kind);
    if (all.size() < 2) return;
    ++judged;
    // With only two GPUs a median says nothing, so each is compared with the other.
    const auto [centre, spread] = all.size() > 2 ? norms.at(kind) : std::pair{all[all[0] == metric.value ? 1 : 0], 0.0};
    const double behind = shortfall(metric, centre);
    if (behind <= allowance(metric, tolerance) || !(behind * centre > 3 * spread)) return;
    sample.shortfall = behind;
    outliers.push_back({member.report, member.gpu, &metric, centre, behind});
  });
  std::ranges::stable_sort(outliers, std::greater{}, &Outlier::shortfall);
  return judged;
}

// The hosts, by component (the driver, or a model's VBIOS) and then by version.
using Versions = std::map<std::string, std::map<std::string_view, std::set<std::string_view>>>;

std::vector<OddVersion> find_odd_versions(const Versions& versions) {
  std::vector<OddVersion> odd;
  for (const auto& [what, hosts_by_version] : versions) {
    const auto usual =
        std::ranges::max_element(hosts_by_version, {}, [](const auto& each) { return each.second.size(); })->first;
    for (const auto& [version, hosts] : hosts_by_version) {
      if (version == usual) continue;
      for (const auto host : hosts) odd.push_back({std::string{host}, what, std::string{version}, std::string{usual}});
    }
  }
  return odd;
}

std::vector<Check> judge(const Fleet& fleet, std::size_t report_count, std::uint64_t figures_judged) {
  std::vector<Check> checks{
      {checks::compare_status, CheckStatus::pass,
       report_count == 1 ? "The report passed." : fmt::format("All {} reports passed.", report_count)},
      {checks::compare_outliers, CheckStatus::pass,
       fmt::format("None of {} stands out from those of other GPUs of the same model.",
                   format_count(figures_judged, "figure"))},
      {checks::compare_versions, CheckStatus::pass, "No driver or VBIOS version differs."}};
  if (!fleet.troubled.empty()) {
    const auto& worst = *fleet.troubled.front();
    checks[0] = {checks[0].id, worst.weight(),
                 fmt::format("{} of {} did not pass. {}: {}", fleet.troubled.size(),
                             format_count(report_count, "report"), worst.host, worst.verdict)};
  }
  if (figures_judged == 0)
    checks[1] = {checks[1].id, CheckStatus::skip, "No figure was measured on two or more GPUs of one model."};
  if (!fleet.outliers.empty()) {
    const auto& worst = fleet.outliers.front();
    checks[1] = {checks[1].id, CheckStatus::warn,
                 fmt::format("{}. The worst: {} {}, whose {} is {} behind the others of its model.",
                             format_count(fleet.outliers.size(), "outlier"), worst.report->host, label_of(*worst.gpu),
                             *worst.metric->name, format_percent(worst.shortfall)),
                 "Run gpuinfo check --level full on that node."};
  }
  if (!fleet.odd_versions.empty()) {
    const auto& [host, what, version, usual] = fleet.odd_versions.front();
    checks[2] = {checks[2].id, CheckStatus::warn,
                 fmt::format("{} has {} {}, but the usual version is {}. The fleet has {} in all.", host, what, version,
                             usual, format_count(fleet.odd_versions.size(), "unusual version"))};
  }
  return checks;
}

}  // namespace

Fleet compare_fleet(const std::vector<SavedReport>& reports, const std::vector<Runs>& groups, double tolerance) {
  Fleet fleet;
  Versions versions;
  std::set<std::string_view> hosts;
  for (const auto& report : reports) {
    hosts.insert(report.host);
    if (report.weight() != CheckStatus::pass) fleet.troubled.push_back(&report);
    if (!report.driver_version.empty()) versions["driver"][report.driver_version].insert(report.host);
  }
  std::ranges::stable_sort(fleet.troubled, std::greater{}, [](const SavedReport* report) { return report->weight(); });

  const auto members = members_of(reports);
  std::set<std::string_view> uuids;
  for (const auto& [report, gpu] : members) {
    uuids.insert(gpu->uuid);
    if (!gpu->vbios_version.empty()) versions[gpu->name + " VBIOS"][gpu->vbios_version].insert(report->host);
  }
  fleet.host_count = hosts.size();
  fleet.gpu_count = uuids.size();
  fleet.odd_versions = find_odd_versions(versions);
  const auto pairs = pairs_across_commands(members);
  const auto judged = find_outliers(members, superseded_figures(pairs), tolerance, fleet);
  fleet.checks = judge(fleet, reports.size(), judged);
  auto series = groups;
  series.insert(series.end(), pairs.begin(), pairs.end());
  for (const auto& runs : series) {
    if (runs.size() < 2) continue;
    const bool is_of_one_command = runs.front()->command == runs.back()->command;
    for (auto check : compare_runs(runs, tolerance).checks) {
      // The fleet's own compare.status already covers each run's status. And runs that were not meant as a series need
      // not have the same figures, so a missing figure is at most a warning.
      if (check.id == checks::compare_status || check.status <= CheckStatus::pass) continue;
      if (!is_of_one_command && (check.id != checks::compare_regression || check.status == CheckStatus::incomplete))
        continue;
      if (check.status == CheckStatus::incomplete) check.status = CheckStatus::warn;
      check.message.insert(0, runs.back()->host + ": ");
      fleet.checks.push_back(std::move(check));
    }
  }
  return fleet;
}

}  // namespace gpuinfo::compare
