#include "process/signal_witness.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <fstream>

#include <fmt/format.h>

#include "core/text.hpp"

namespace gpuinfo::process {

SignalWitness::SignalWitness() {
  std::array ends{-1, -1};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return;
  const FileDescriptor childs_end{ends[0]};
  input_ = FileDescriptor{ends[1]};
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, &before);
  pid_ = fork();
  if (pid_ == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    input_.close();
    dup2(childs_end.number(), STDIN_FILENO);
    execle("/bin/cat", "cat", nullptr, std::array<char*, 1>{}.data());
    for (char byte = 0; read(STDIN_FILENO, &byte, 1) > 0;) {  // an image may have no cat
    }
    _exit(0);
  }
  sigprocmask(SIG_SETMASK, &before, nullptr);
}

SignalWitness::~SignalWitness() {
  if (pid_ > 0 && kill(pid_, SIGKILL) == 0) waitpid(pid_, nullptr, 0);
}

bool SignalWitness::has_received(int signal_number) const {
  constexpr std::string_view field = "ShdPnd:";
  std::ifstream status{fmt::format("/proc/{}/status", pid_)};
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(field))
      return (to_integer(trim(line.substr(field.size())), 16).value_or(0) >> (signal_number - 1) & 1U) != 0;
  }
  return false;
}

}  // namespace gpuinfo::process
