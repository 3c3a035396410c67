#include "job/record/watch.hpp"

#include <fcntl.h>

#include <algorithm>
#include <climits>

#include <fmt/format.h>

#include "core/cancellation.hpp"
#include "core/secrets/masking.hpp"
#include "core/text.hpp"
#include "job/inject/executables.hpp"
#include "job/record/host_view.hpp"
#include "job/record/live_reports.hpp"
#include "job/record/outside_view.hpp"
#include "job/record/source_lines.hpp"
#include "job/record/spill_guard.hpp"
#include "job/record/workspace.hpp"
#include "process/child_command.hpp"

namespace gpuinfo::job::record {
namespace {

constexpr Seconds tick{0.01};
constexpr Seconds longest_wait_for_nvml{2};
constexpr Seconds longest_wait_for_stragglers{5};
constexpr Seconds longest_wait_for_killed{30};
// A rank may start late, but a server beside the trainers never makes a step.
constexpr Seconds longest_wait_for_first_step{30};
constexpr Seconds longest_wait_for_censuses{0.8};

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
  for (auto& pool : run.pools) {
    renumber(pool.recording.devices);
    renumber(pool.counters);
  }
  std::erase_if(run.pools, [](const model::PoolRecording& pool) { return pool.recording.devices.empty(); });
}

class CommandWatch {
 public:
  CommandWatch(const CommandPlan& plan, const node::Scope& scope) : plan_{plan}, scope_{scope}, host_{scope.host} {}

  Watched run() && {
    const auto set_up = [&] {
      workspace_.emplace();
      inside_.emplace(workspace_->ring(), gpus_, plan_.guards ? std::optional{workspace_->folder()} : std::nullopt);
      set_policy(workspace_->ring());
      if (inject::delegates_work(plan_.words.front())) inside_->note_untraced_program(plan_.words.front());
      live_reports_.emplace(workspace_->folder());
    };
    if (needs_ledger() || plan_.guards) {
      set_up();  // a job must not start without its limit or its guard
    } else {
      guarded(model::View::driver, set_up);
    }
    since_start_ = {};
    process::ChildCommand command{{plan_.words, [&] { prepare_job(); },
                                   [&] {
                                     if (workspace_) workspace_->remove();
                                   },
                                   plan_.trial.has_value()}};
    job_ = {
        .command = without_secrets(plan_.words), .pid = static_cast<std::uint32_t>(command.pid()), .is_running = true};
    guarded(model::View::outside, [&] {
      outside_.emplace(scope_, command.keeper(), gpus_, inside_ ? &*inside_ : nullptr);
      host_.follow(command.keeper(), HostSampler::Ancestor::left_out);
    });
    while (!command.ending()) {
      attend(command);
      if (plan_.trial) follow_trial(*plan_.trial, command);
    }

    const auto ending = command.ending().value_or(process::ChildCommand::Ending{});
    job_ = {job_.command,          static_cast<std::uint32_t>(command.pid()), false, ending.exit_code, ending.signal,
            since_start_.elapsed()};
    was_asked_to_end_ = command.was_asked_to_end().has_value();
    host_.note_end(command.peak_resident_bytes());
    plan_.on_end(job_, host_.read(job_), ending.start_errno);
    if (ending.start_errno != 0) return {{job_}};
    if (inside_) guarded(model::View::driver, [&] { inside_->end_dead_processes(); });
    if (outside_ && job_.exit_code != 0 && !was_stopped_) outside_->note_failure_of_job();
    wait_for_the_rest(command);
    if (plan_.trial) kill_trial(command);

    if (const auto limit = scope_.deadlines.overall; limit && !plan_.trial) set_time_limit(*limit);
    if (outside_) guarded(model::View::outside, [&] { outside_->stop(); });
    if (inside_) inside_->end_all_processes();
    return {read(), outside_ ? outside_->versions() : std::nullopt, was_stopped_};
  }

 private:
  [[nodiscard]] bool needs_ledger() const { return plan_.card_bytes || plan_.spills || plan_.trial; }

  void set_policy(inject::Ring& ring) {
    ring.policy.keeps_ledger = needs_ledger();
    ring.policy.card_bytes = plan_.card_bytes.value_or(inject::no_limit);
    ring.policy.withheld_bytes = plan_.trial ? plan_.trial->withheld_bytes : 0;
    ring.policy.spills = plan_.spills;
    ring.policy.guards = plan_.guards;
    ring.policy.last_step = plan_.trial ? plan_.trial->step_count : 0;
    if (plan_.spills) spill_guard_.emplace(scope_.host, ring, plan_.spill_limit_bytes);
  }

  // In the job's process.
  void prepare_job() const {
    if (workspace_) workspace_->enter_job(plan_.words.front(), plan_.watches_pools);
    if (plan_.guards) workspace_->arm_core_dumps(scope_.host);
    // XLA's own pool would stop at its share of the card, without asking the driver.
    if (plan_.spills) setenv("XLA_PYTHON_CLIENT_ALLOCATOR", "platform", 0);
    if (!plan_.trial) return;
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(plan_.trial->output, STDOUT_FILENO);
    dup2(plan_.trial->output, STDERR_FILENO);
  }

  void follow_trial(const Trial& trial, process::ChildCommand& command) {
    const auto steps = inside_->finished_steps();
    if (steps < trial.step_count) since_steps_were_done_ = {};
    trial.on_progress(steps);
    if (const auto signal_number = command.was_asked_to_end()) note_interrupt(*signal_number);
    if (steps >= trial.step_count && !command.ending() && !was_stopped_)
      was_stopped_ =
          !inside_->has_process_yet_to_step() || since_steps_were_done_.elapsed() > longest_wait_for_first_step;
    if (was_stopped_ || is_cancelled()) command.kill_all();
  }

  // The next trial needs the memory back. A process that is stuck in the driver may never give it.
  void kill_trial(process::ChildCommand& command) {
    command.kill_all();
    for (const Stopwatch waited; !command.all_have_ended() && waited.elapsed() < longest_wait_for_killed;)
      attend(command);
    throw_if_cancelled("running a trial");
  }

  // Turns an exception in a view into a gap in the report, so that the job goes on. Returns whether `work` succeeded.
  bool guarded(model::View view, const std::function<void()>& work) {
    try {
      work();
      return true;
    } catch (const std::exception& error) {
      const auto problem = problem_of(error);
      gaps_.push_back({view, problem.summary(), problem.remedy});
      return false;
    }
  }

  void attend(process::ChildCommand& command) {
    command.attend(is_busy_ ? Seconds{} : tick, outside_ ? outside_->descriptors() : std::vector<int>{});
    is_busy_ = false;
    if (inside_ && inside_works_) inside_works_ = guarded(model::View::driver, [&] { is_busy_ = inside_->collect(); });
    if (outside_ && !guarded(model::View::outside, [&] { outside_->collect(); })) outside_.reset();
    host_.collect();
    if (spill_guard_) spill_guard_->follow_host();
    if (live_reports_) serve_live_report(*live_reports_, *inside_);
  }

  void serve_live_report(LiveReports& reports, InsideView& inside) const {
    if (reports.take_asker()) inside.ask_for_censuses();
    const auto waited = reports.time_waited();
    if (waited && (!inside.awaits_censuses() || *waited > longest_wait_for_censuses))
      reports.answer([this] { return read(); });
  }

  void wait_for_the_rest(process::ChildCommand& command) {
    for (const Stopwatch waited; !interrupting_signal(); attend(command)) {
      const bool awaits_nvml = outside_ && !outside_->is_up_to_date() && waited.elapsed() < longest_wait_for_nvml;
      const bool awaits_job =
          plan_.must_see_all && !command.all_have_ended() && waited.elapsed() < longest_wait_for_stragglers;
      if (!awaits_nvml && !awaits_job) break;
    }
    if (!command.all_have_ended() && !was_stopped_ && (plan_.must_see_all || (inside_ && inside_->has_live_users()))) {
      gaps_.push_back(
          {model::View::driver,
           "Some of the job's processes outlived its command, and their later allocations were not recorded.",
           "Have the command wait for them."});
    }
  }

  // The run so far.
  [[nodiscard]] model::RunRecording read() const {
    model::RunRecording run{.job = job_, .gpus = gpus_.all(), .gaps = gaps_, .host = host_.read(job_)};
    if (job_.is_running) run.job.duration = since_start_.elapsed();
    run.policy = {plan_.card_bytes, plan_.spills, spill_guard_ ? spill_guard_->limit_bytes() : 0};
    run.policy.guards = plan_.guards;
    if (plan_.guards) run.policy.guard = {workspace_->ring().guarded_launches, workspace_->ring().guarded_buffers};
    if (outside_) outside_->read_into(run);
    if (inside_) inside_->read_into(run, scope_.host, was_asked_to_end_);
    if (plan_.guards && !job_.is_running && workspace_->ring().unchecked_launches > 0)
      run.policy.guard.unguarded.emplace_back(
          "A process ended before its last launch could be checked. Have each worker wait for the GPU before it ends.");
    keep_gpus(run, [&](int place) {
      const bool is_used = run.driver.devices.contains(place) || (outside_ && outside_->has_seen_job_on(place));
      // Without NVML, the selection cannot be applied.
      const bool can_select = !scope_.selection.is_all() && outside_ && outside_->versions();
      return is_used && (!can_select || outside_->has_listed(place));
    });
    std::error_code ignored;
    run.folder = std::filesystem::current_path(ignored);
    add_source_lines(run.driver, start_time_, std::nullopt, run.source_lines);
    for (const auto& pool : run.pools) add_source_lines(pool.recording, start_time_, std::nullopt, run.source_lines);
    return run;
  }

  const CommandPlan& plan_;
  const node::Scope& scope_;
  model::JobOutcome job_;
  std::vector<model::ViewGap> gaps_;
  Stopwatch since_start_;
  Seconds start_time_ = std::chrono::system_clock::now().time_since_epoch();
  GpuList gpus_;
  std::optional<Workspace> workspace_;
  std::optional<InsideView> inside_;
  std::optional<OutsideView> outside_;
  HostView host_;
  std::optional<LiveReports> live_reports_;
  std::optional<SpillGuard> spill_guard_;
  Stopwatch since_steps_were_done_;  // since a trial reached its step count
  bool was_stopped_ = false;
  bool inside_works_ = true;
  bool is_busy_ = false;
  bool was_asked_to_end_ = false;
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
  HostView host{scope.host};
  host.follow(pid, HostSampler::Ancestor::counted);
  const Stopwatch since_start;
  while (!is_cancelled() && identity_of_living(pid) == identity) {
    sleep_unless_interrupted(tick);
    outside.collect();
    host.collect();
  }
  run.job.duration = since_start.elapsed();
  outside.stop();
  run.gpus = gpus.all();
  run.host = host.read(run.job);
  outside.read_into(run);
  keep_gpus(run, [&](int place) { return outside.has_seen_job_on(place); });
  if (run.gpus.empty() && scope.host.in_own_pid_namespace()) {
    run.gaps.push_back(
        {model::View::outside, "NVML did not list the process, but in a container NVML may know it by another PID.",
         "Start the job with gpuinfo run -- COMMAND. Or, if you control the container, start it with --pid=host."});
  }
  return {std::move(run), outside.versions()};
}

}  // namespace gpuinfo::job::record
