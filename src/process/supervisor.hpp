#pragma once

#include <functional>
#include <list>
#include <optional>

#include "core/units.hpp"
#include "process/worker.hpp"

namespace gpuinfo::process {

struct Deadlines {
  std::optional<Seconds> overall{};  // --timeout; reaching it is not the GPU's fault
  Seconds call{20};                  // a driver call that lasts longer has hung
  Seconds start_up{120};             // the same for a call that may wake every GPU of a cold node
  Stopwatch since_start{};
};

// After a signal or the overall deadline, an observer runs a few seconds longer than the other workers. That lets a
// sampler read the counters once the load has ended.
enum class JobRole : std::uint8_t { work, observer };

// One worker's life under a Supervisor.
class Job {
 public:
  Job(const Worker::Work& work, Worker::Listener listener, JobRole role)
      : worker_{work, std::move(listener)}, role_{role} {}

  Worker& worker() { return worker_; }
  [[nodiscard]] bool ended() const { return phase_ == Phase::ended; }

  // Once ended: empty only if the work ran to its end.
  [[nodiscard]] const std::optional<Problem>& problem() const { return problem_; }

  // Asks the worker to stop. It is killed only if it has not done so after a grace period.
  void stop(Problem reason);

 private:
  friend class Supervisor;
  enum class Phase : std::uint8_t { running, stopping, killed, ended };

  void advance(Seconds step, const Deadlines& deadlines);
  void enter(Phase phase);
  [[nodiscard]] bool inside_driver() const { return worker_.heartbeat().calls_in_flight > 0; }
  [[nodiscard]] bool starting_up() const;
  [[nodiscard]] Problem stall_problem() const;

  Worker worker_;
  JobRole role_;
  Phase phase_ = Phase::running;
  Seconds in_phase_{};
  Seconds silent_{};
  Seconds suspended_for_{};
  std::uint64_t beats_seen_ = 0;
  std::optional<Problem> problem_;
};

// Runs workers in parallel, and makes sure that no wait for them is endless.
//
// A driver call can block for ever, so only forked workers call the driver. Each call bumps a Heartbeat in shared
// memory on entry and on return. run_until polls the workers, delivers their messages and watches their heartbeats. If
// a heartbeat stands still past its deadline inside a driver call, the GPU or the driver has hung. Outside a call, the
// stall is an internal error. To stop a worker, the supervisor sends SIGTERM, then SIGKILL after stop_grace, and
// abandons the process if even that does not end it. The design breaks if the parent calls the driver, since nothing
// watches the parent and CUDA does not survive a fork; if the parent has other threads when it forks; or if a listener
// blocks, since deadlines are checked only while run_until loops. In a worker, a second thread that keeps calling the
// driver hides a hang of the first, because they share one heartbeat. Long work on the host has to call beat(), or it
// is taken for a stall.
class Supervisor {
 public:
  explicit Supervisor(const Deadlines& deadlines) : deadlines_{deadlines} {}
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;
  ~Supervisor();

  // May be called from a listener. The job lives as long as the supervisor, unless it is passed to forget().
  Job& start(const Worker::Work& work, Worker::Listener listener, JobRole role = JobRole::work);
  // Frees a job that has ended. Not to be called from a listener.
  void forget(const Job& job);
  // Gives the next round of a watch the whole of Deadlines::overall again.
  void restart_clock() { deadlines_.since_start = {}; }

  // Delivers messages until the condition holds or every job has ended.
  void run_until(const std::function<bool()>& done);
  void run_to_end();

  // Set once a signal has arrived or the overall deadline has passed.
  [[nodiscard]] std::optional<Problem> reason_to_stop() const;

 private:
  void wait_for_activity();

  Deadlines deadlines_;
  std::list<Job> jobs_;
  Stopwatch since_last_step_;
  Seconds stopping_for_{};
};

}  // namespace gpuinfo::process
