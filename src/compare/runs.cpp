#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <unordered_map>

#include <fmt/format.h>

#include "compare/compare.hpp"
#include "core/checks/compare.hpp"
#include "core/statistics.hpp"

namespace gpuinfo::compare {
namespace {

// The devices in a report of `snapshot` may have an index but no UUID.
std::string identity_of(const SavedGpu& gpu) {
  return gpu.uuid.empty() ? label_of(gpu) : gpu.uuid;
}

// One metric of one GPU in each run; null where the run lacks it.
using MetricHistory = std::vector<const Metric*>;

struct GpuHistory {
  std::vector<const SavedGpu*> in_runs;
  std::vector<const std::string*> metric_names{};  // in the order of their first appearance
  std::map<const std::string*, MetricHistory> metrics{};
};

std::vector<GpuHistory> histories_of(const Runs& runs) {
  std::vector<GpuHistory> histories;
  std::map<std::string, std::size_t> places;
  for (std::size_t run = 0; run < runs.size(); ++run) {
    for (const auto& gpu : runs[run]->gpus) {
      const auto [place, is_new] = places.try_emplace(identity_of(gpu), histories.size());
      if (is_new) histories.push_back({std::vector<const SavedGpu*>(runs.size())});
      auto& history = histories[place->second];
      history.in_runs[run] = &gpu;
      for (const auto& metric : gpu.metrics) {
        const auto [known, is_first] = history.metrics.try_emplace(metric.name, runs.size());
        if (is_first) history.metric_names.push_back(metric.name);
        known->second[run] = &metric;
      }
    }
  }
  return histories;
}

bool got_worse(const Metric& before, const Metric& after, double tolerance) {
  if (after.better == Better::either) return false;
  if (!after.is_figure()) return after.value > before.value;
  return shortfall(after, before.value) > std::max(allowance(before, tolerance), allowance(after, tolerance));
}

// The baseline for the latest run: the best of the first value, the previous value and the median.
Metric reference_among(MetricHistory earlier) {
  const auto is_disturbed = [](const Metric* metric) { return metric->disturbed; };
  if (!std::ranges::all_of(earlier, is_disturbed)) std::erase_if(earlier, is_disturbed);
  std::vector<double> values(earlier.size());
  std::ranges::transform(earlier, values.begin(), &Metric::value);
  auto reference = *earlier.back();
  if (reference.better == Better::either) return reference;
  const auto candidates = {values.front(), values.back(), median(values)};
  reference.value = reference.better == Better::higher ? std::max(candidates) : std::min(candidates);
  return reference;
}

class RunComparison {
 public:
  RunComparison(const Runs& runs, double tolerance)
      : runs_{runs}, latest_{*runs.back()}, previous_{*runs[runs.size() - 2]}, tolerance_{tolerance} {}

  Changes compare() && {
    note_text("status", previous_.status, latest_.status);
    note_text("driver", runs_.front()->driver_version, latest_.driver_version);
    judge_statuses();
    const auto histories = histories_of(runs_);
    for (const auto& history : histories) compare_gpu(history, histories);
    if (std::ranges::count(changes_.checks, checks::compare_regression, &Check::id) == 0) conclude_without_regression();
    return std::move(changes_);
  }

 private:
  [[nodiscard]] const char* which() const { return runs_.size() == 2 ? "second" : "latest"; }

  Check& add_check(CheckId id, CheckStatus status, std::string message, std::string remedy = {}) {
    return changes_.checks.emplace_back(Check{id, status, std::move(message), std::move(remedy)});
  }

  void note_text(std::string what, const std::string& before, const std::string& after) {
    if (before != after && !before.empty() && !after.empty())
      changes_.texts.push_back({std::move(what), before, after});
  }

  void judge_statuses() {
    if (latest_.weight() > CheckStatus::pass) {
      add_check(checks::compare_status, latest_.weight(),
                fmt::format("The {} run did not pass: {}", which(), latest_.verdict));
      return;
    }
    const auto failed = std::ranges::find(runs_, CheckStatus::fail, &SavedReport::weight);
    if (runs_.size() > 2 && failed != runs_.end())
      add_check(
          checks::compare_status, CheckStatus::warn,
          fmt::format("The latest run passed, but the run of {} failed: {}", (*failed)->time, (*failed)->verdict));
  }

  void conclude_without_regression() {
    if (unjudged_ > 0) {
      add_check(checks::compare_regression, CheckStatus::warn,
                fmt::format("Nothing got worse, but the earlier value of {} was measured beside another process.",
                            format_count(unjudged_, "figure")),
                "Measure the baseline again when the GPU is idle.");
      return;
    }
    if (judged_ > 0) {
      add_check(checks::compare_regression, CheckStatus::pass,
                fmt::format("None of {} got worse by more than {}.", format_count(judged_, "figure"),
                            format_percent(tolerance_)));
      return;
    }
    add_check(checks::compare_regression,
              previous_.command == latest_.command ? CheckStatus::skip : CheckStatus::incomplete,
              fmt::format("The reports, of {} and {}, share no figure that could regress.", previous_.command,
                          latest_.command));
  }

  // In a series, each run may have selected different GPUs of a node. So a GPU counts as gone only if an earlier run
  // had it together with every GPU of the latest run.
  [[nodiscard]] bool has_gone(const GpuHistory& gpu, const std::vector<GpuHistory>& all) const {
    for (std::size_t run = 0; run + 1 < runs_.size(); ++run) {
      const auto was_there_too = [run](const GpuHistory& other) {
        return other.in_runs.back() == nullptr || other.in_runs[run] != nullptr;
      };
      if (gpu.in_runs[run] != nullptr && (runs_.size() == 2 || std::ranges::all_of(all, was_there_too))) return true;
    }
    return false;
  }

  void compare_gpu(const GpuHistory& history, const std::vector<GpuHistory>& all) {
    const auto& first = **std::ranges::find_if(history.in_runs, [](const SavedGpu* gpu) { return gpu != nullptr; });
    const auto* latest = history.in_runs.back();
    if (latest == nullptr) {
      if (has_gone(history, all))
        add_check(checks::compare_missing, CheckStatus::fail,
                  fmt::format("{} ({}) is not in the {} report.", label_of(first), first.uuid, which()));
      return;
    }
    note_text(label_of(*latest) + " VBIOS", first.vbios_version, latest->vbios_version);
    for (const auto* name : history.metric_names) compare_metric(*latest, history.metrics.at(name));
  }

  void compare_metric(const SavedGpu& gpu, const MetricHistory& history) {
    const auto* now = history.back();
    const auto* before = history[history.size() - 2];
    MetricHistory earlier{history.begin(), history.end() - 1};
    std::erase_if(earlier, [&](const Metric* each) {
      return each == nullptr || now == nullptr || each->size_bytes != now->size_bytes;
    });
    if (earlier.empty()) {
      if (before != nullptr) note_missing(gpu, *before, now);
      return;
    }

    const auto reference = reference_among(earlier);
    const bool worse = got_worse(reference, *now, tolerance_);
    const bool regressed = worse && !now->disturbed && now->better != Better::watched;
    // Matching a baseline that was measured beside another process proves nothing, so it does not count as judged.
    judged_ += now->better == Better::either || now->better == Better::watched || reference.disturbed ? 0 : 1;
    unjudged_ += reference.disturbed && now->is_figure() ? 1 : 0;
    if (now->is_figure() || now->value != reference.value) {
      auto& change =
          changes_.figures.emplace_back(Change{label_of(gpu), *now->name, reference.value, now->value, regressed});
      for (const auto* each : history)
        change.history.push_back(each != nullptr ? Reading{each->value} : Unknown{"that run lacks it"});
    }
    if (worse) {
      report_worse(gpu, reference, *now, regressed);
    } else if (now->is_figure()) {
      look_for_dip(gpu, history, reference);
    }
  }

  void note_missing(const SavedGpu& gpu, const Metric& before, const Metric* now) {
    if (previous_.command != latest_.command || before.better == Better::either || before.better == Better::watched)
      return;
    const bool disturbed = now != nullptr && (now->disturbed || before.disturbed);
    const auto why = now == nullptr
                         ? fmt::format("is not in the {} report", which())
                         : fmt::format("was measured at another size{}", disturbed ? ", beside another process" : "");
    changes_.figures.push_back({label_of(gpu), *before.name, before.value, Unknown{"it " + why}});
    // If the latest run did not pass, its own verdict explains the missing figure, and should be the headline.
    add_check(checks::compare_missing, disturbed ? CheckStatus::warn : CheckStatus::incomplete,
              fmt::format("{}: {} {}.", label_of(gpu), *before.name, why))
        .incidental = latest_.weight() > CheckStatus::pass;
  }

  void report_worse(const SavedGpu& gpu, const Metric& reference, const Metric& now, bool regressed) {
    const bool is_count = !now.is_figure() || now.name->starts_with("pcie") || now.name->ends_with("_count");
    const auto how = is_count ? fmt::format("{} from {} to {}", now.value > reference.value ? "rose" : "fell",
                                            reference.value, now.value)
                              : fmt::format("is {} worse than before", format_percent(shortfall(now, reference.value)));
    const auto* caveat = now.disturbed                      ? ", but was measured beside another process"
                         : gpu.injected && !now.is_figure() ? ", with errors injected"
                                                            : "";
    const auto* remedy = now.disturbed ? "Measure again when the GPU is idle."
                         : regressed   ? ""
                                     : "ECC corrected these errors. If the count keeps rising, the memory is failing.";
    add_check(checks::compare_regression, regressed ? CheckStatus::fail : CheckStatus::warn,
              fmt::format("{}: {} {}{}.", label_of(gpu), *now.name, how, caveat), remedy);
  }

  // Warns of a run in the middle of the series that was worse than both an earlier run and the baseline.
  void look_for_dip(const SavedGpu& gpu, const MetricHistory& history, const Metric& reference) {
    bool was_good = false;
    for (std::size_t run = 0; run + 1 < history.size(); ++run) {
      const auto* then = history[run];
      if (then == nullptr || then->disturbed || then->size_bytes != reference.size_bytes) continue;
      const bool low = got_worse(reference, *then, tolerance_);
      if (low && was_good) {
        add_check(checks::compare_regression, CheckStatus::warn,
                  fmt::format("{}: {} was {} worse in the run of {}, and has recovered.", label_of(gpu), *then->name,
                              format_percent(shortfall(*then, reference.value)), runs_[run]->time));
        return;
      }
      was_good = was_good || !low;
    }
  }

  const Runs& runs_;
  const SavedReport& latest_;
  const SavedReport& previous_;
  double tolerance_;
  std::uint64_t judged_ = 0;
  std::uint64_t unjudged_ = 0;
  Changes changes_;
};

}  // namespace

double allowance(const Metric& metric, double tolerance) {
  return std::max(tolerance * (metric.host_timed ? 5 : 1), 3 * static_cast<double>(metric.noise_ratio));
}

double shortfall(const Metric& metric, double reference) {
  if (metric.value == reference) return 0;
  return (metric.better == Better::higher ? reference - metric.value : metric.value - reference) / reference;
}

std::string label_of(const SavedGpu& gpu) {
  return gpu.index && !gpu.uuid.starts_with("MIG-") ? fmt::format("GPU {}", *gpu.index) : gpu.uuid.substr(0, 12);
}

std::vector<Runs> group_runs(const std::vector<SavedReport>& reports) {
  // Union-find: a report joins the group of each earlier report with which it shares a GPU.
  std::vector<std::size_t> parents(reports.size());
  std::iota(parents.begin(), parents.end(), 0);
  const auto root_of = [&](std::size_t report) {
    while (parents[report] != report) report = parents[report] = parents[parents[report]];
    return report;
  };
  std::unordered_map<std::string, std::size_t> first_with;
  for (std::size_t i = 0; i < reports.size(); ++i) {
    const auto join_by = [&](const std::string& shared) {
      const auto other =
          first_with.try_emplace((reports.size() == 2 ? "" : reports[i].command) + shared, i).first->second;
      parents[root_of(i)] = root_of(other);
    };
    if (reports[i].command == "snapshot") join_by("snapshot");
    for (const auto& gpu : reports[i].gpus) {
      if (!gpu.uuid.empty()) join_by(gpu.uuid);
    }
  }
  std::map<std::size_t, Runs> by_root;
  for (std::size_t i = 0; i < reports.size(); ++i) by_root[root_of(i)].push_back(&reports[i]);
  std::vector<Runs> groups;
  groups.reserve(by_root.size());
  for (auto& [root, runs] : by_root) groups.push_back(std::move(runs));
  return groups;
}

Changes compare_runs(const Runs& runs, double tolerance) {
  return RunComparison{runs, tolerance}.compare();
}

}  // namespace gpuinfo::compare
