#pragma once

#include <filesystem>
#include <functional>

#include "job/model/run_recording.hpp"
#include "process/worker.hpp"

// `snapshot --pid` gets the recording so far from `run`, through a Unix socket in the workspace. Only the job's owner
// and root can enter that folder. The asker sends nothing.
namespace gpuinfo::job::record {

class LiveReports {
 public:
  // If the folder cannot hold a socket, nobody can ask.
  explicit LiveReports(const std::filesystem::path& folder);

  // Returns whether someone has just begun to wait for `answer`. They are taken one at a time.
  bool take_asker();
  [[nodiscard]] std::optional<Seconds> time_waited() const;

  // Answers in a fork of this process. So `read` sees one moment, and events go on being drained.
  void answer(const std::function<model::RunRecording()>& read);

 private:
  FileDescriptor listener_;
  FileDescriptor asker_;
  Stopwatch since_asked_;
  std::optional<process::Worker> worker_;
};

// `pid` is that of `run`, or of any process of its job. Throws UsageError if there is no such job, or if it is another
// user's, and StoppedError if `run` does not answer.
model::RunRecording ask_for_live_recording(pid_t pid);

}  // namespace gpuinfo::job::record
