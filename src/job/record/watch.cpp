#include "job/record/watch.hpp"

#include <algorithm>
#include <climits>

#include <fmt/format.h>

#include "core/cancellation.hpp"
#include "core/command_words.hpp"
#include "core/text.hpp"
#include "job/inject/executables.hpp"
#include "job/record/outside_view.hpp"
#include "job/record/pytorch_view.hpp"
#include "job/record/symbols.hpp"
#include "job/record/workspace.hpp"
#include "process/child_command.hpp"

namespace gpuinfo::job::record {
namespace {

using model::View;

constexpr Seconds tick{0.01};
constexpr Seconds longest_wait_for_nvml{2};
constexpr Seconds longest_wait_for_stragglers{5};

// Keeps only the wanted GPUs, in NVML's order, and renumbers every view's devices to match.
void keep_gpus(model::RunRecording& run, const std::function<bool(int place)>& is_wanted) {
  std::vector<int> kept;
  for (int place = 0; std::cmp_less(place, run.gpus.size()); ++place) {
    if (is_wanted(place)) kept.push_back(place);
  }
  auto all = std::exchange(run.gpus, {});
  std::ranges::stable_sort(kept, {},
                           [&](int place) { return all[static_cast<std::size_t>(place)].index.value_or(INT_MAX); });
  for (const int place : kept) run.gpus.push_back(std::move(all[static_cast<std::size_t>(place)]));
  const auto renumber = [&](auto& by_place) {
    auto before = std::exchange(by_place, {});
    for (int place = 0; const int earlier : kept) {
      if (before.contains(earlier)) by_place[place] = std::move(before.at(earlier));
      ++place;
    }
  };
  renumber(run.driver.devices);
  for (auto& process : run.pytorch) {
    renumber(process.recording.devices);
    renumber(process.peaks);
  }
}

class CommandWatch {
 public:
  CommandWatch(const CommandPlan& plan, const node::Scope& scope) : plan_{plan}, scope_{scope} {}

  Watched run() && {
    guarded(model::View::driver, [&] {
      driver_.emplace(workspace_.emplace().ring(), gpus_);
      if (inject::delegates_work(plan_.words.front())) driver_->note_untraced_program(plan_.words.front());
      if (plan_.with_pytorch_view) pytorch_.emplace(workspace_->folder(), *driver_, gpus_);
    });
    const Stopwatch since_start;
    process::ChildCommand command{{plan_.words,
                                   [&] {
                                     if (workspace_)
                                       workspace_->enter_job(plan_.words.front(), plan_.with_pytorch_view);
                                   },
                                   [&] {
                                     if (workspace_) workspace_->remove();
                                   }}};
    guarded(model::View::outside,
            [&] { outside_.emplace(scope_, command.keeper(), gpus_, driver_ ? &*driver_ : nullptr); });
    while (!command.ending()) attend(command);

    const auto ending = command.ending().value_or(process::ChildCommand::Ending{});
    run_.job = {
        without_secrets(plan_.words), static_cast<std::uint32_t>(command.pid()), false, ending.exit_code, ending.signal,
        since_start.elapsed()};
    plan_.on_end(run_.job, ending.start_errno);
    if (ending.start_errno != 0) return {{run_.job}};
    if (driver_) guarded(model::View::driver, [&] { driver_->end_dead_processes(); });
    wait_for_the_rest(command);
    return finish();
  }

 private:
  // Turns an exception in a view into a gap in the report, so that the job goes on. Returns whether `work` succeeded.
  bool guarded(model::View view, const std::function<void()>& work) {
    try {
      work();
      return true;
    } catch (const std::exception& error) {
      const auto problem = problem_of(error);
      run_.gaps.push_back({view, problem.summary(), problem.remedy});
      return false;
    }
  }

  void attend(process::ChildCommand& command) {
    command.attend(is_busy_ ? Seconds{} : tick, outside_ ? outside_->descriptors() : std::vector<int>{});
    is_busy_ = false;
    if (driver_ && driver_works_) driver_works_ = guarded(model::View::driver, [&] { is_busy_ = driver_->collect(); });
    if (outside_ && !guarded(model::View::outside, [&] { outside_->collect(); })) outside_.reset();
    if (!pytorch_ || since_limiting_disk_.elapsed() < Seconds{5}) return;
    since_limiting_disk_ = {};
    if (!guarded(model::View::pytorch, [&] { pytorch_->limit_disk_use(); })) pytorch_.reset();
  }

  void wait_for_the_rest(process::ChildCommand& command) {
    for (const Stopwatch waited; !interrupting_signal(); attend(command)) {
      const bool awaits_nvml = outside_ && !outside_->is_up_to_date() && waited.elapsed() < longest_wait_for_nvml;
      const bool awaits_job =
          plan_.must_see_all && !command.all_have_ended() && waited.elapsed() < longest_wait_for_stragglers;
      if (!awaits_nvml && !awaits_job) break;
    }
    if (!command.all_have_ended() && (plan_.must_see_all || (driver_ && driver_->has_live_users()))) {
      run_.gaps.push_back(
          {model::View::driver,
           "Some of the job's processes outlived its command, and their later allocations were not recorded.",
           "Have the command wait for them."});
    }
  }

  Watched finish() {
    if (const auto limit = scope_.deadlines.overall) set_time_limit(*limit);
    if (outside_) guarded(model::View::outside, [&] { outside_->finish(run_.gaps); });
    if (driver_) run_.driver = driver_->finish(run_.gaps);
    if (pytorch_) guarded(model::View::pytorch, [&] { run_.pytorch = pytorch_->finish(run_.gaps); });
    run_.gpus = std::move(gpus_.all());
    keep_gpus(run_, [&](int place) {
      const auto is_in = [place](const model::PytorchProcess& each) { return each.recording.devices.contains(place); };
      const bool is_used = run_.driver.devices.contains(place) || std::ranges::any_of(run_.pytorch, is_in) ||
                           (outside_ && outside_->has_seen_job_on(place));
      // Without NVML, the selection cannot be applied.
      const bool can_select = !scope_.selection.is_all() && outside_ && outside_->versions();
      return is_used && (!can_select || outside_->has_listed(place));
    });
    name_native_frames(run_.driver);
    return {std::move(run_), outside_ ? outside_->versions() : std::nullopt};
  }

  const CommandPlan& plan_;
  const node::Scope& scope_;
  model::RunRecording run_;
  GpuList gpus_;
  std::optional<Workspace> workspace_;
  std::optional<DriverView> driver_;
  std::optional<PytorchView> pytorch_;
  std::optional<OutsideView> outside_;
  bool driver_works_ = true;
  bool is_busy_ = false;
  Stopwatch since_limiting_disk_;
};

// Returns the process's start time, which tells it from a later process with the same PID. Nothing if the process is
// gone or is a zombie.
std::optional<std::string> identity_of_living(pid_t pid) {
  const auto stat = node::Host{}.read(fmt::format("/proc/{}/stat", pid)).value_or("");
  const auto fields = split(std::string_view{stat}.substr(stat.rfind(')') + 1), ' ');
  constexpr std::size_t state = 1;
  constexpr std::size_t start_time = 20;
  if (fields.size() <= start_time || fields[state] == "Z") return std::nullopt;
  return std::string{fields[start_time]};
}

}  // namespace

Watched watch_command(const CommandPlan& plan, const node::Scope& scope) {
  return CommandWatch{plan, scope}.run();
}

Watched watch_process(pid_t pid, const node::Scope& scope) {
  const auto identity = identity_of_living(pid);
  if (!identity)
    throw UsageError{fmt::format("There is no process {}.", pid), "",
                     "gpuinfo memstat lists the processes that use a GPU."};
  model::RunRecording run{{.pid = static_cast<std::uint32_t>(pid), .was_attached_to = true}};
  const auto words = node::Host{}.read(fmt::format("/proc/{}/cmdline", pid)).value_or("");
  for (const auto word : split(words, '\0')) run.job.command.emplace_back(word);
  if (run.job.command.back().empty()) run.job.command.pop_back();
  run.job.command = without_secrets(run.job.command);

  GpuList gpus;
  OutsideView outside{scope, pid, gpus, nullptr};
  const Stopwatch since_start;
  while (!is_cancelled() && identity_of_living(pid) == identity) {
    sleep_unless_interrupted(tick);
    outside.collect();
  }
  run.job.duration = since_start.elapsed();
  outside.finish(run.gaps);
  run.gpus = std::move(gpus.all());
  keep_gpus(run, [&](int place) { return outside.has_seen_job_on(place); });
  if (run.gpus.empty() && scope.host.in_own_pid_namespace()) {
    run.gaps.push_back(
        {model::View::outside, "NVML did not list the process, but in a container NVML may know it by another PID.",
         "Start the job with gpuinfo run -- COMMAND. Or, if you control the container, start it with --pid=host."});
  }
  return {std::move(run), outside.versions()};
}

}  // namespace gpuinfo::job::record
