#include "process/supervisor.hpp"

#include <poll.h>

#include <algorithm>
#include <cstring>

#include <fmt/format.h>

#include "core/remedies.hpp"
#include "process/signals.hpp"

namespace gpuinfo::process {
namespace {

constexpr int tick_milliseconds = 50;

// The most that one loop iteration adds to a worker's timers. Time in which the parent itself was suspended, or was
// blocked on its output, must not make a worker look hung.
constexpr Seconds longest_step{0.25};

// SIGKILL cannot end a process in uninterruptible sleep, so a killed worker is abandoned after this time.
constexpr Seconds kill_grace{0.5};

// A worker that was suspended on its own is waited for at least this long, whatever --hang-timeout says.
constexpr Seconds least_suspension_patience{10};

// After a signal or the overall deadline, an observer runs on until its heartbeat has been still for observer_silence,
// or until observer_grace has passed.
constexpr Seconds observer_silence{1};
constexpr Seconds observer_grace = stop_grace + kill_grace + Seconds{1};

}  // namespace

void Job::stop(Problem reason) {
  if (phase_ != Phase::running) return;
  problem_ = std::move(reason);
  worker_.ask_to_stop();
  enter(Phase::stopping);
}

void Job::enter(Phase phase) {
  phase_ = phase;
  in_phase_ = {};
}

bool Job::starting_up() const {
  return inside_driver() && worker_.heartbeat().last_call_kind != CallKind::ordinary;
}

Problem Job::stall_problem() const {
  if (!inside_driver() || worker_.heartbeat().last_call_kind == CallKind::host_work) {
    return {ErrorKind::internal, fmt::format("The worker process stalled for {}.", format_duration(silent_)),
            "The worker was not in a driver call, so the stall says nothing about the GPU's health."};
  }
  const auto why =
      fmt::format("{} did not return within {}.", worker_.heartbeat().last_call.load(), format_duration(silent_));
  const auto remedy =
      remedies::or_tell_provider("Look for Xid messages in the kernel log (dmesg), then reset the GPU or reboot.");
  if (worker_.heartbeat().last_call_kind == CallKind::driver_start_up) {
    return {ErrorKind::no_driver, "The NVIDIA driver does not answer.", why, remedy};
  }
  return {ErrorKind::hang, "The GPU hangs.", why, remedy};
}

void Job::advance(Seconds step, const Deadlines& deadlines) {
  worker_.collect();
  const std::uint64_t beats = worker_.heartbeat().beats;
  silent_ = std::exchange(beats_seen_, beats) == beats && !worker_.suspended() ? silent_ + step : Seconds{};
  suspended_for_ = worker_.suspended() ? suspended_for_ + step : Seconds{};
  in_phase_ += step;

  if (worker_.finished()) {
    // The worker's own outcome replaces the supervisor's reason, unless that outcome is only "I was told to stop".
    const auto own = worker_.problem();
    const bool obeyed = phase_ == Phase::stopping && own && own->kind == ErrorKind::stopped;
    if (phase_ == Phase::running || (phase_ == Phase::stopping && !obeyed)) problem_ = own;
    enter(Phase::ended);
  } else if (phase_ == Phase::running && silent_ > (starting_up() ? deadlines.start_up : deadlines.call)) {
    stop(stall_problem());
  } else if (phase_ == Phase::running && suspended_for_ > std::max(deadlines.call, least_suspension_patience)) {
    stop({ErrorKind::stopped,
          fmt::format("A signal kept the worker process suspended for {}.", format_duration(suspended_for_)),
          "That says nothing about the GPU's health.", "Run the command again."});
  } else if (phase_ == Phase::stopping && in_phase_ > stop_grace) {
    // Once --timeout has expired, the GPU counts as hung if one ordinary driver call has been blocked for half of it
    // (at least 0.5 s) plus the whole grace period. A stop for any other reason, such as heat, may find a long kernel
    // that is still within its time, so there the usual limit applies.
    const bool is_out_of_time = deadlines.overall && deadlines.since_start.elapsed() > *deadlines.overall;
    const auto enough = is_out_of_time ? stop_grace + std::max(*deadlines.overall / 2, Seconds{0.5}) : deadlines.call;
    const bool stuck = inside_driver() && !starting_up() && silent_ >= enough;
    if (stuck && !interrupting_signal()) {
      problem_ = stall_problem();
    } else if (problem_ && problem_->kind == ErrorKind::stopped && inside_driver()) {
      problem_->why = fmt::format("The driver call {} had not returned.", worker_.heartbeat().last_call.load());
    }
    worker_.kill();
    enter(Phase::killed);
  } else if (phase_ == Phase::killed && in_phase_ > kill_grace) {
    enter(Phase::ended);
  }
}

Supervisor::~Supervisor() {
  try {
    for (auto& job : jobs_) {
      job.worker().listen([](std::string_view) {});  // the listeners may refer to objects that are already destroyed
      job.stop({ErrorKind::stopped, "The work was abandoned."});
    }
    run_to_end();
  } catch (const std::exception&) {
    jobs_.clear();  // kills what is left
  }
}

Job& Supervisor::start(const Worker::Work& work, Worker::Listener listener, JobRole role) {
  return jobs_.emplace_back(work, std::move(listener), role);
}

void Supervisor::forget(const Job& job) {
  jobs_.remove_if([&](const Job& each) { return &each == &job; });
}

void Supervisor::run_until(const std::function<bool()>& done) {
  while (!done() && !std::ranges::all_of(jobs_, &Job::ended)) {
    wait_for_activity();
    const auto step = std::min(std::exchange(since_last_step_, {}).elapsed(), longest_step);
    const auto reason = reason_to_stop();
    stopping_for_ = reason ? stopping_for_ + step : Seconds{};
    for (auto& job : jobs_) {
      if (!job.ended()) job.advance(step, deadlines_);
      const bool spared =
          job.role_ == JobRole::observer && job.silent_ < observer_silence && stopping_for_ < observer_grace;
      if (reason && !spared) job.stop(*reason);
    }
  }
}

void Supervisor::run_to_end() {
  run_until([] { return false; });
}

void Supervisor::wait_for_activity() {
  std::vector<pollfd> watched;
  timespec limit{0, tick_milliseconds * 1'000'000L};
  for (auto& job : jobs_) {
    if (job.ended()) continue;
    if (job.worker().exiting()) limit.tv_nsec = 200'000;
    for (const int descriptor : job.worker().open_descriptors()) watched.push_back({descriptor, POLLIN, 0});
  }
  ppoll(watched.data(), watched.size(), &limit, nullptr);
}

std::optional<Problem> Supervisor::reason_to_stop() const {
  if (const auto signal_number = interrupting_signal()) {
    return Problem{ErrorKind::stopped,
                   fmt::format("gpuinfo was stopped by signal {} ({}).", *signal_number, strsignal(*signal_number))};
  }
  if (deadlines_.overall && deadlines_.since_start.elapsed() > *deadlines_.overall) {
    return Problem{
        ErrorKind::stopped,
        fmt::format("Out of time after {}, before the command had finished.", format_duration(*deadlines_.overall)), "",
        "Allow more time with --timeout."};
  }
  return std::nullopt;
}

}  // namespace gpuinfo::process
