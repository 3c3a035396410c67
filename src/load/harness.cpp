#include "load/harness.hpp"

#include <algorithm>
#include <map>

#include <fmt/format.h>

#include "health/finding.hpp"
#include "health/rules.hpp"
#include "load/blame.hpp"
#include "load/load_worker.hpp"
#include "node/join.hpp"
#include "node/ledger.hpp"
#include "node/sampling/sampler.hpp"
#include "process/signals.hpp"

namespace gpuinfo::load {
namespace {

// A whole GPU's sampler, which its MIG instances share.
struct WatchedCard {
  WatchedCard(process::Supervisor& supervisor, NvmlIndex index, const node::Host& host)
      : sampler{supervisor, index, {{.counters = true}, true}, host} {}

  node::Sampler sampler;
  std::optional<node::Gpu> before;  // the sampler's first reading; the load waits for it
};

struct TargetState {
  node::Gpu gpu;
  WatchedCard* card = nullptr;  // null without NVML
  bool fit = false;             // the survey found nothing that prevents a load
  bool done = false;
  process::Job* job = nullptr;
  std::optional<ContextNote> context{};
  bool beside_job = false;
};

class Harness {
 public:
  Harness(const node::Scope& scope, const node::Node& node, const UntypedLoad& load, const LoadPolicy& policy)
      : scope_{scope},
        load_{load},
        policy_{policy},
        nvml_works_{!node.nvml_problem},
        nvml_is_broken_{node.nvml_problem && node.nvml_problem->cause != Cause::library_absent},
        supervisor_{scope.deadlines} {
    for (const auto& gpu : node.gpus) {
      auto& target = targets_.emplace_back(TargetState{
          .gpu = gpu, .fit = !gpu.problem, .done = gpu.problem.has_value(), .beside_job = node::runs_a_job(gpu)});
      if (target.fit && nvml_works_ && gpu.id.index)
        target.card = &cards_.try_emplace(*gpu.id.index, supervisor_, *gpu.id.index, scope.host).first->second;
    }
  }

  UntypedRun run() && {
    supervisor_.run_until([&] { return advance_single_loads(); });
    if (policy_.group) run_group();
    for (auto& [index, card] : cards_) card.sampler.request_last_reading();
    supervisor_.run_to_end();

    UntypedRun run{.gpus = {}, .watches = {}, .group = std::move(group_)};
    for (const auto& target : targets_) {
      auto [gpu, watch] = conclude(target, run.group);
      run.gpus.push_back(std::move(gpu));
      run.watches.push_back(std::move(watch));
    }
    return run;
  }

 private:
  // Why the load on this GPU must not start, or must stop now.
  [[nodiscard]] std::optional<Problem> reason_to_spare(const TargetState& target) const {
    const auto* card = target.card;
    if (auto problem = card != nullptr ? card->sampler.problem() : std::nullopt) {
      if (problem->blames_gpu()) return problem;
      if (policy_.stop_celsius && problem->kind != ErrorKind::stopped)
        return Problem{ErrorKind::stopped, "The load was stopped, since --max-temperature can no longer be enforced.",
                       problem->summary()};
    }
    if (policy_.stops_for_a_job && target.beside_job)
      return Problem{ErrorKind::stopped, "The load was stopped, since a job started on the GPU."};

    const auto peak =
        card != nullptr ? card->sampler.telemetry().whole().celsius.peak() : Unknown{"NVML cannot read this GPU"};
    if (!peak && policy_.stop_celsius) {
      return Problem{ErrorKind::stopped, "The GPU was not loaded, since --max-temperature cannot be enforced.",
                     fmt::format("Its temperature cannot be read: {}.", peak.reason())};
    }
    if (!peak) return std::nullopt;
    const auto limit =
        policy_.stop_celsius ? Reading{*policy_.stop_celsius} : card->before->details.power.slowdown_celsius;
    if (!limit || *peak < *limit) return std::nullopt;
    return Problem{ErrorKind::stopped, "The load was stopped, since the GPU is too hot.",
                   fmt::format("It reached {:.0f} C, and the limit is {:.0f} C.", *peak, *limit), health::cool,
                   Cause::overheated};
  }

  // Starts, stops or collects each GPU's own load, as opposed to the group load. Returns whether all have ended.
  bool advance_single_loads() {
    for (auto& [index, card] : cards_) {
      if (!card.before && card.sampler.settled()) card.before = card.sampler.reading();
    }
    for (std::size_t i = 0; i < targets_.size(); ++i) advance_single_load(i);
    for (auto& [index, card] : cards_) {
      const auto is_loading_it = [watched = &card](const TargetState& target) {
        return target.card == watched && !target.done;
      };
      if (!policy_.group && std::ranges::none_of(targets_, is_loading_it)) card.sampler.request_last_reading();
    }
    return std::ranges::all_of(targets_, &TargetState::done);
  }

  void advance_single_load(std::size_t position) {
    auto& target = targets_[position];
    if (target.done || (target.card != nullptr && !target.card->before)) return;
    const auto reason = reason_to_spare(target);
    if (target.job == nullptr) {
      target.gpu.problem = reason ? reason : supervisor_.reason_to_stop();
      target.done = target.gpu.problem.has_value();
      if (!target.done) start_single_load(position);
    } else if (target.job->ended()) {
      target.gpu.problem = target.job->problem();
      target.done = true;
    } else if (reason) {
      target.job->stop(*reason);
    }
  }

  void start_single_load(std::size_t position) {
    const auto work = [this](const std::vector<const TargetGpu*>& members, const Publisher& publish) {
      load_.work(*members.front(), publish);
    };
    const auto on_result = [this, position](std::string_view result) { load_.on_result(position, result); };
    targets_[position].job = &start_worker({&targets_[position]}, work, on_result);
  }

  process::Job& start_worker(const std::vector<TargetState*>& members, const LoadWorker::Work& work,
                             const process::Worker::Listener& on_result) {
    std::vector<node::Gpu> gpus;
    gpus.reserve(members.size());
    for (const auto* member : members) gpus.push_back(member->gpu);
    const auto listener = [this, members, on_result](std::string_view message) {
      using enum Publisher::Message;
      const auto kind = process::wire::take<Publisher::Message>(message);
      if (kind == result) on_result(message);
      if (kind == job_seen) members.at(process::wire::decode<std::size_t>(message))->beside_job = true;
      if (kind == context && members.size() == 1)
        members.front()->context = process::wire::decode<ContextNote>(message);
      if (kind == busy_members && members.size() > 1)
        group_.busy_members = process::wire::decode<std::vector<std::size_t>>(message);
    };
    return supervisor_.start(
        [&](const process::Channel& channel) { LoadWorker::run(gpus, scope_.host, nvml_works_, work, channel); },
        listener);
  }

  void run_group() {
    std::vector<TargetState*> members;
    for (auto& target : targets_) {
      if (!target.gpu.problem && !target.gpu.id.is_mig_instance) members.push_back(&target);
    }
    if (members.size() < 2) return;
    for (const auto* member : members) group_.members.push_back(member->gpu);
    group_.problem = supervisor_.reason_to_stop();
    if (group_.problem) return;

    auto& job = start_worker(members, policy_.group->work, policy_.group->on_result);
    supervisor_.run_until([&] {
      for (const auto* member : members) {
        if (const auto reason = reason_to_spare(*member)) job.stop(*reason);
      }
      return job.ended();
    });
    group_.problem = job.problem();
  }

  [[nodiscard]] node::Conditions conditions_of(const TargetState& target) const {
    if (target.card == nullptr) {
      const Unknown no_nvml{"NVML cannot read this GPU", nvml_is_broken_};
      node::Conditions conditions{node::unread_gpu(no_nvml), node::unread_gpu(no_nvml), {}, target.beside_job};
      conditions.telemetry.add_gap(no_nvml);
      return conditions;
    }
    const auto& sampler = target.card->sampler;
    node::Conditions conditions{target.card->before.value_or(node::Gpu{}), sampler.reading(), sampler.telemetry(),
                                target.beside_job};
    if (const auto problem = sampler.problem()) {
      auto why = problem->summary();
      if (why.ends_with('.')) why.pop_back();
      conditions.telemetry.add_gap({"the process that samples the GPU ended early. " + why, true});
    }
    return conditions;
  }

  // On an NVML handle that is already open, a GPU that fell off the bus may return only "unknown error". Opening a new
  // handle, in a new worker, shows whether the GPU is lost.
  [[nodiscard]] std::optional<Problem> fault_found_afresh(const node::Gpu& gpu) const {
    if (supervisor_.reason_to_stop()) return std::nullopt;
    node::Scope only_this{{}, scope_.deadlines, scope_.host};
    only_this.selection.add(std::to_string(number(*gpu.id.index)));
    try {
      const auto problem = node::survey(only_this, {.memory = true}).gpus.front().problem;
      return problem && problem->blames_gpu() ? problem : std::nullopt;
    } catch (const Error&) {
      return std::nullopt;  // the caller keeps the load's own problem
    }
  }

  [[nodiscard]] std::optional<Problem> final_problem(const TargetState& target, const node::Conditions& conditions,
                                                     const GroupOutcome& group) const {
    auto problem = target.gpu.problem;
    if (problem) {
      const bool twin_finished = std::ranges::any_of(targets_, [&](const TargetState& other) {
        return !other.gpu.problem && !other.beside_job && other.gpu.id.name &&
               target.gpu.id.name.is(*other.gpu.id.name);
      });
      problem = explain_load_problem(
          *problem, conditions,
          {policy_.runs_user_kernel, target.context && target.context->has_watchdog, twin_finished});
    }
    if (target.card == nullptr || (problem && problem->kind == ErrorKind::device_fault)) return problem;
    if (auto seen = target.card->sampler.problem(); seen && seen->blames_gpu()) return seen;

    const auto& unexplained = problem ? problem : group.problem;
    const bool may_be_lost =
        (unexplained && unexplained->kind == ErrorKind::internal) || conditions.after.details.ecc.uncorrected.failed();
    const auto fault =
        may_be_lost && !(problem && problem->blames_gpu()) ? fault_found_afresh(target.gpu) : std::nullopt;
    return fault ? fault : problem;
  }

  [[nodiscard]] std::pair<node::Gpu, Watch> conclude(const TargetState& target, const GroupOutcome& group) const {
    if (!target.fit) return {target.gpu, {}};
    const auto conditions = conditions_of(target);
    auto gpu = target.gpu;
    gpu.problem = final_problem(target, conditions, group);
    // NVML reports Xids for the whole card, so another MIG instance or a display may have caused them.
    const bool has_others =
        policy_.runs_user_kernel || gpu.id.is_mig_instance || (gpu.processes && !gpu.processes->empty());
    auto checks = health::check_conditions(conditions, {policy_.stop_celsius, has_others});
    // Drop the passes and skips of a GPU that never got a context, since no load ran on it. Drop the incomplete checks
    // of a faulty or hung GPU, since they only follow from that fault.
    std::erase_if(checks, [&](const Check& check) {
      if (check.status == CheckStatus::incomplete) return gpu.problem && gpu.problem->blames_gpu();
      return check.status <= CheckStatus::pass && !target.context;
    });
    return {gpu, {conditions, checks}};
  }

  const node::Scope& scope_;
  const UntypedLoad& load_;
  const LoadPolicy& policy_;
  bool nvml_works_;
  bool nvml_is_broken_;
  process::Supervisor supervisor_;
  std::map<NvmlIndex, WatchedCard> cards_;
  std::vector<TargetState> targets_;
  GroupOutcome group_;
};

}  // namespace

UntypedRun run_untyped_load(const node::Scope& scope, const node::Node& targets, const UntypedLoad& load,
                            const LoadPolicy& policy) {
  return Harness{scope, targets, load, policy}.run();
}

}  // namespace gpuinfo::load
