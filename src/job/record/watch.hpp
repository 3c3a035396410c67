#pragma once

#include <functional>

#include "job/model/run_recording.hpp"
#include "node/survey.hpp"

// Runs a job, or attaches to a running one, and records it in every view that works.
namespace gpuinfo::job::record {

struct Watched {
  model::RunRecording recording;
  std::optional<node::Versions> versions{};  // nothing without a driver
  bool was_stopped = false;                  // the trial got through its steps
};

// A job that is run only to be measured. Its input is empty, and none of its processes outlives it or gpuinfo.
struct Trial {
  std::uint64_t step_count = 0;  // it is killed after this many steps of its optimizer
  int output = -1;               // takes its stdout and stderr
  std::function<void(std::uint64_t finished_steps)> on_progress;
  std::uint64_t withheld_bytes = 0;  // the part of --card that the job may not allocate
};

struct CommandPlan {
  std::vector<std::string> words;
  bool watches_pools = true;  // and Python's stacks
  bool must_see_all = false;  // for a gate: wait briefly for processes that outlive the command

  // Called as soon as the command has ended, with the errno if it could not start. Whatever fails after that, the
  // caller knows the job's result.
  std::function<void(const model::JobOutcome&, const model::HostMemory&, int start_errno)> on_end;

  std::optional<std::uint64_t> card_bytes{};
  bool spills = false;
  std::optional<std::uint64_t> spill_limit_bytes{};
  bool guards = false;
  std::optional<Trial> trial{};
};

// Once the command has started, this returns or throws only after its end.
Watched watch_command(const CommandPlan& plan, const node::Scope& scope);

// Samples until the process ends, a signal arrives, or Deadlines::overall has passed. Throws UsageError if there is no
// such process.
Watched watch_process(pid_t pid, const node::Scope& scope);

}  // namespace gpuinfo::job::record
