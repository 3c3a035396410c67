#pragma once

#include <functional>

#include "job/model/run_recording.hpp"
#include "node/survey.hpp"

// Runs a job, or attaches to a running one, and records it in every view that works.
namespace gpuinfo::job::record {

struct Watched {
  model::RunRecording recording;
  std::optional<node::Versions> versions{};  // nothing without a driver
};

struct CommandPlan {
  std::vector<std::string> words;
  bool watches_pools = true;  // and Python's stacks
  bool must_see_all = false;  // for --max-peak: wait briefly for processes that outlive the command

  // Called as soon as the command has ended, with the errno if it could not start. Whatever fails after that, the
  // caller knows the job's result.
  std::function<void(const model::JobOutcome&, const model::HostMemory&, int start_errno)> on_end;
};

// Once the command has started, this returns or throws only after its end.
Watched watch_command(const CommandPlan& plan, const node::Scope& scope);

// Samples until the process ends, a signal arrives, or Deadlines::overall has passed. Throws UsageError if there is no
// such process.
Watched watch_process(pid_t pid, const node::Scope& scope);

}  // namespace gpuinfo::job::record
