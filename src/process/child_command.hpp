#pragma once

#include <sys/types.h>

#include <csignal>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/file_descriptor.hpp"
#include "core/units.hpp"
#include "process/signal_witness.hpp"

namespace gpuinfo::process {

// The user's command, which runs as it would without gpuinfo: with its streams, its terminal and its process group.
// gpuinfo forks a keeper process, and the keeper forks the command. The keeper adopts the command's orphans, so every
// process of the job descends from it. It cleans up after the last of them, even if gpuinfo has been killed. When the
// command stops or goes on, the keeper makes gpuinfo do the same, so that the shell sees it. A signal to gpuinfo or to
// the keeper is forwarded, unless it went to the whole process group, in which case the command already has it.
class ChildCommand {
 public:
  struct Plan {
    std::vector<std::string> words;
    std::function<void()> before_exec;  // in the command's process
    std::function<void()> clean_up;     // in the keeper, once the job and this object are both gone
    bool dies_with_gpuinfo = false;
  };

  struct Ending {
    int exit_code = 0;  // as a shell gives it
    std::optional<int> signal{};
    int start_errno = 0;
  };

  // Throws InternalError if no process can be made.
  explicit ChildCommand(Plan plan);
  ChildCommand(const ChildCommand&) = delete;
  ChildCommand& operator=(const ChildCommand&) = delete;
  ~ChildCommand();

  // Waits for up to `longest`, and forwards signals to the command. Returns early on a signal, on a message from the
  // keeper, or when one of `also_watched` is readable.
  void attend(Seconds longest, const std::vector<int>& also_watched);

  // Has the keeper send SIGKILL to every process of the job. Only for one that dies_with_gpuinfo.
  void kill_all() const;

  [[nodiscard]] pid_t pid() const { return pid_; }
  [[nodiscard]] pid_t keeper() const { return keeper_; }
  [[nodiscard]] const std::optional<Ending>& ending() const { return ending_; }
  // The most host memory that the command, or any one process that it waited for, had resident.
  [[nodiscard]] std::uint64_t peak_resident_bytes() const { return peak_resident_bytes_; }
  // The SIGTERM, SIGINT or SIGHUP that gpuinfo got too.
  [[nodiscard]] std::optional<int> was_asked_to_end() const { return was_asked_to_end_; }
  [[nodiscard]] bool all_have_ended() const { return all_have_ended_; }

 private:
  struct Delivery {
    Stopwatch since{};
    bool to_gpuinfo = false;
    bool to_group = false;
  };

  void read_news(int flags);
  void note_end(int wait_status);
  void read_signals();
  void pass_signals_on();
  void ask_witness();

  Plan plan_;
  sigset_t mask_before_{};
  FileDescriptor signals_;
  std::unique_ptr<SignalWitness> witness_;
  FileDescriptor socket_;
  pid_t keeper_ = -1;
  pid_t pid_ = -1;
  int start_errno_ = 0;
  std::map<int, Delivery> deliveries_;
  std::optional<Ending> ending_;
  std::uint64_t peak_resident_bytes_ = 0;
  bool all_have_ended_ = false;
  std::optional<int> was_asked_to_end_;
};

}  // namespace gpuinfo::process
