// Judges the peer transfers, and names the likely cause of what is wrong.

#include <algorithm>
#include <map>
#include <set>

#include <fmt/format.h>

#include "core/checks/peer.hpp"
#include "core/remedies.hpp"
#include "core/statistics.hpp"
#include "core/text.hpp"
#include "diagnostics/peer/peer.hpp"

namespace gpuinfo::peer {
namespace {

using Directions = std::vector<const Direction*>;

// Published copy-engine rates of A100 and H100 pairs are 78% to 92% of their NVLinks' limit. Behind one PCIe switch, a
// pair comes close to its link's limit. Through a CPU there is no rate that every healthy host reaches.
constexpr double least_share_of_nvlinks = 0.65;
constexpr double least_share_of_pcie_link = 0.35;

// How far a pair may lag behind pairs with the same path. Losing one NVLink of 18 costs 5.6%. Healthy PCIe pairs differ
// widely even on the same kind of path.
constexpr double nvlink_gap = 0.045;
constexpr double pcie_gap = 0.4;
constexpr double all_at_once_gap = 0.25;

// A copy's rate is judged only if the copy takes this many times its start-up cost. A shorter copy says little about
// the links.
constexpr double least_length_in_starts = 20;

bool is_judged(const Direction& direction) {
  return direction.copy_rate() && direction.direct && !direction.disturbed && direction.connection.name() &&
         static_cast<double>(direction.bytes) / *direction.copy_rate() >
             least_length_in_starts * direction.start_cost.count();
}

std::optional<double> least_share_of_links(const Direction& direction) {
  if (!direction.peak_bytes_per_second) return std::nullopt;
  if (direction.connection.uses_nvlink()) return least_share_of_nvlinks;
  return *direction.connection.pcie_path <= node::PciePath::several_switches ? std::optional{least_share_of_pcie_link}
                                                                             : std::nullopt;
}

// Pairs are alike if they have the same path and links.
using PairKind = std::pair<std::string, double>;

PairKind kind_of(const Direction& direction) {
  return {*direction.connection.name(), direction.peak_bytes_per_second ? *direction.peak_bytes_per_second : 0};
}

std::map<PairKind, std::vector<double>> rates_by_kind(const std::vector<Direction>& directions) {
  std::map<PairKind, std::vector<double>> rates;
  for (const auto& each : directions) {
    if (is_judged(each)) rates[kind_of(each)].push_back(*each.copy_rate());
  }
  return rates;
}

std::string reason_for_slowness(const Direction& direction, const std::vector<double>& alike) {
  const auto rate = *direction.copy_rate();
  const auto time_at = [&](double bytes_per_second) {
    return Seconds{static_cast<double>(direction.bytes) / bytes_per_second};
  };
  if (const auto share = least_share_of_links(direction);
      share && time_at(rate) > time_at(*share * *direction.peak_bytes_per_second) + direction.start_cost)
    return fmt::format("{}, only {} of what its links can carry", format_rate(rate),
                       format_percent(rate / *direction.peak_bytes_per_second));

  // Compare with the upper quartile. Among four GPUs, one bad GPU is in half of the pairs, so the median would be too
  // low.
  const auto usual = quantile(alike, 0.75);
  const auto gap = std::max(direction.connection.uses_nvlink() ? nvlink_gap : pcie_gap,
                            std::min(3 * direction.by(Method::copy_engine).noise_ratio(), 0.5));
  if (rate < usual * (1 - gap) && time_at(rate) > time_at(usual) + direction.start_cost / 2)
    return fmt::format("{}, {} behind the other pairs with the same path", format_rate(rate),
                       format_percent(1 - (rate / usual)));
  return "";
}

// The one GPU that all the directions have in common. Empty if there is none, or if they all belong to one pair.
std::optional<std::size_t> shared_gpu(const Directions& directions) {
  std::vector<std::size_t> shared;
  for (const auto gpu : {directions.front()->from, directions.front()->to}) {
    if (std::ranges::all_of(directions, [gpu](const Direction* each) { return each->from == gpu || each->to == gpu; }))
      shared.push_back(gpu);
  }
  return shared.size() == 1 ? std::optional{shared.front()} : std::nullopt;
}

struct Explanation {
  std::string cause;
  std::string remedy;
};

Explanation explain_nvlink(const Directions& directions, const std::vector<node::Gpu>& gpus) {
  const auto remedy = remedies::or_tell_provider(
      "Look for NVLink Xids with gpuinfo check --level passive. Reset all the GPUs or reboot; if the fault stays, have "
      "the board or bridge inspected.");
  if (const auto gpu = shared_gpu(directions))
    return {fmt::format("the NVLinks of {}", node::label_of(gpus.at(*gpu))), remedy};
  if (!directions.front()->connection.through_switch) return {"the NVLinks between them", remedy};
  return {"the NVSwitch fabric",
          remedies::or_tell_provider("Read the fabric manager's log, and look for SXids with gpuinfo "
                                     "check --level passive. Then reset all the GPUs or reboot.")};
}

Explanation explain_wrong_data(const Directions& directions, const Result& result, const std::vector<node::Gpu>& gpus) {
  const auto& first = *directions.front();
  if (!first.direct)
    return {"a GPU's PCIe link or the host's memory, through which the copy went",
            "Run gpuinfo bench transfer and gpuinfo memtest on both GPUs."};
  if (first.connection.uses_nvlink()) return explain_nvlink(directions, gpus);
  const auto& from = result.members.at(first.from).iommu_translates;
  const auto& to = result.members.at(first.to).iommu_translates;
  const auto* stopgap = " Until it is fixed, NCCL_P2P_DISABLE=1 keeps NCCL off this path.";
  // A faulty IOMMU setup would break every pair, so errors that share one GPU point to that GPU.
  if (const auto gpu = shared_gpu(directions); gpu && !result.members.at(*gpu).iommu_translates.is(true))
    return {fmt::format("{} itself, or its PCIe link", node::label_of(gpus.at(*gpu))),
            remedies::or_tell_provider("Run gpuinfo bench transfer and gpuinfo memtest on that GPU, and reseat it.")};
  if (from.is(false) && to.is(false))
    return {"ACS on a PCIe switch, or a host bridge that cannot carry peer traffic",
            remedies::or_tell_provider("Turn off PCIe Access Control Services (ACS) in the firmware.") + stopgap};
  return {from.is(true) || to.is(true) ? "the IOMMU, which translates these GPUs' addresses" : "an IOMMU",
          remedies::or_tell_provider("On the host, turn the IOMMU off or boot with iommu=pt.") + stopgap};
}

Explanation explain_slowness(const Directions& directions, const std::vector<node::Gpu>& gpus) {
  if (directions.front()->connection.uses_nvlink()) return explain_nvlink(directions, gpus);
  if (const auto gpu = shared_gpu(directions))
    return {fmt::format("the PCIe link of {}, or ACS on its port", node::label_of(gpus.at(*gpu))),
            remedies::or_tell_provider(
                "Check that GPU's link with gpuinfo bench transfer, and its port's ACSCtl with lspci -vvv as root.")};
  return {
      "ACS, which sends peer traffic through the CPU",
      remedies::or_tell_provider("As root, look for SrcValid+ under ACSCtl in lspci -vvv, and turn ACS off, unless a "
                                 "virtual machine uses the GPUs and so needs it.")};
}

// `what` describes the first of the directions.
Check describe_finding(CheckId id, CheckStatus status, const std::string& what, const Directions& directions,
                       const Explanation& explanation, const std::vector<node::Gpu>& gpus) {
  const auto& first = *directions.front();
  auto message =
      fmt::format("{} to {}: {}.", node::label_of(gpus.at(first.from)), node::label_of(gpus.at(first.to)), what);
  if (directions.size() > 1) {
    const auto shared = shared_gpu(directions);
    message +=
        fmt::format(" That is one of {} such directions{}.", directions.size(),
                    shared ? fmt::format(", which all have {} at one end", node::label_of(gpus.at(*shared))) : "");
  }
  return {id, status, fmt::format("{} The likely cause: {}.", message, explanation.cause), explanation.remedy};
}

// The ways in which the direction delivered wrong data.
std::vector<std::string> failed_methods(const Direction& direction) {
  constexpr std::array names{"by the copy engine", "by a kernel's reads", "by a kernel's writes"};
  std::vector<std::string> failed;
  for (const auto method : all_methods) {
    if (direction.by(method).data.bad > 0) failed.emplace_back(names.at(static_cast<std::size_t>(method)));
  }
  if (direction.all_at_once.data.bad > 0) failed.emplace_back("with all pairs at once");
  return failed;
}

bool is_verified(const Direction& direction) {
  const auto& together = direction.all_at_once.data;
  return together.verified == together.planned && std::ranges::all_of(all_methods, [&](Method method) {
           return direction.by(method).data.intact() || (!direction.direct && method != Method::copy_engine);
         });
}

std::vector<Check> judge_data(const Result& result, const load::GroupOutcome& group) {
  const auto id = checks::bench_peer;
  std::vector<Check> checks;
  Directions wrong;
  for (const auto& each : result.directions) {
    if (!failed_methods(each).empty()) wrong.push_back(&each);
  }
  if (!wrong.empty()) {
    checks.push_back(describe_finding(id, CheckStatus::fail,
                                      "wrong data arrived " + join(failed_methods(*wrong.front()), ", and "), wrong,
                                      explain_wrong_data(wrong, result, group.members), group.members));
  }
  if (group.problem) {
    std::vector<std::string> busy;
    for (const auto member : std::set(group.busy_members.begin(), group.busy_members.end()))
      busy.push_back(node::label_of(group.members.at(member)));
    auto& check = checks.emplace_back(check_for(id, *group.problem));
    check.message.insert(
        0, fmt::format("The peer copies ended early{}{}. ", busy.empty() ? "" : ", at ", join(busy, " and ")));
    if (group.problem->kind == ErrorKind::hang && busy.size() == 2)
      check.message += " Over PCIe, the likely cause is an IOMMU or ACS; over NVLink, the links or the fabric.";
  }
  if (!checks.empty()) return checks;
  if (!result.finished || !std::ranges::all_of(result.directions, is_verified))
    return {{id, CheckStatus::incomplete, "Not all of the data that was copied between the GPUs was compared."}};
  return {{id, CheckStatus::pass,
           fmt::format("Copies between the GPUs were verified in {}, {} of them direct.",
                       format_count(result.directions.size(), "direction"),
                       std::ranges::count_if(result.directions, &Direction::direct))}};
}

std::optional<Check> judge_all_at_once(const Result& result, const std::vector<node::Gpu>& gpus) {
  // The GPUs' rates are comparable only behind NVSwitches, where every GPU has the same path to all the others.
  const auto is_comparable = [](const Direction& each) {
    return is_judged(each) && each.connection.through_switch && each.bytes >= 64 * MiB;
  };
  if (!std::ranges::all_of(result.directions, is_comparable) || !result.members.front().all_at_once_bytes_per_second)
    return std::nullopt;
  std::vector<double> rates;
  rates.reserve(result.members.size());
  for (const auto& member : result.members) rates.push_back(*member.all_at_once_bytes_per_second);
  const auto slowest = std::ranges::min_element(rates);
  const auto gap = 1 - (*slowest / median(rates));
  if (gap < all_at_once_gap) return std::nullopt;
  return Check{checks::bench_peer_rate, CheckStatus::warn,
               fmt::format("With all pairs at once, {} sends {}, {} behind the others. The likely cause: its NVLinks, "
                           "or the NVSwitch fabric.",
                           node::label_of(gpus.at(static_cast<std::size_t>(slowest - rates.begin()))),
                           format_rate(*slowest), format_percent(gap)),
               remedies::or_tell_provider("Look for NVLink Xids and SXids with gpuinfo check --level passive.")};
}

Check judge_rates(const Result& result, const std::vector<node::Gpu>& gpus) {
  const auto id = checks::bench_peer_rate;
  Directions detours;
  for (const auto& each : result.directions) {
    if (each.connection.uses_nvlink() && !each.direct) detours.push_back(&each);
  }
  if (!detours.empty())
    return describe_finding(id, CheckStatus::warn, "the copies go through the host, although NVLinks join the two",
                            detours, explain_nvlink(detours, gpus), gpus);

  const auto reasons = reasons_for_slowness(result.directions);
  Directions slow;
  for (std::size_t i = 0; i < reasons.size(); ++i) {
    if (!reasons[i].empty()) slow.push_back(&result.directions[i]);
  }
  if (!slow.empty()) {
    const auto& reason = *std::ranges::find_if_not(reasons, &std::string::empty);
    return describe_finding(id, CheckStatus::warn, "the copy rate is " + reason, slow, explain_slowness(slow, gpus),
                            gpus);
  }
  if (auto check = judge_all_at_once(result, gpus)) return *std::move(check);

  const auto rates = rates_by_kind(result.directions);
  std::uint64_t judged = 0;
  for (const auto& each : result.directions) {
    if (const auto failure = first_failure(each.connection.name(), each.peak_bytes_per_second); failure && each.direct)
      return not_checked(id, *failure);
    // A comparison needs more than two rates, since two are just the two directions of this pair.
    if (is_judged(each) && (least_share_of_links(each) || rates.at(kind_of(each)).size() > 2)) ++judged;
  }
  if (judged > 0)
    return {id, CheckStatus::pass,
            fmt::format("The copy rate between GPUs is normal in {} of {}.", judged,
                        format_count(result.directions.size(), "direction"))};
  return {id, CheckStatus::skip,
          "The rate between GPUs was not checked: no pair has an expected rate, because each lacks peer access, goes "
          "through a CPU, is shared with a job, or had too little memory."};
}

}  // namespace

std::vector<std::string> reasons_for_slowness(const std::vector<Direction>& directions) {
  const auto rates = rates_by_kind(directions);
  std::vector<std::string> reasons;
  reasons.reserve(directions.size());
  for (const auto& each : directions)
    reasons.push_back(is_judged(each) ? reason_for_slowness(each, rates.at(kind_of(each))) : "");
  return reasons;
}

std::vector<Check> judge(const Result& result, const load::GroupOutcome& group) {
  if (group.members.empty())
    return {{checks::bench_peer, CheckStatus::skip, "Copies between GPUs need two whole GPUs."}};
  auto checks = judge_data(result, group);
  if (result.finished) checks.push_back(judge_rates(result, group.members));
  return checks;
}

}  // namespace gpuinfo::peer
