#include "process/signal_witness.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <fstream>

#include <fmt/format.h>

#include "core/file_descriptor.hpp"
#include "core/text.hpp"

namespace gpuinfo::process {
namespace {

struct Pipe {
  FileDescriptor reader;
  FileDescriptor writer;
};

Pipe make_pipe() {
  std::array ends{-1, -1};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) ends = {-1, -1};
  return {FileDescriptor{ends[0]}, FileDescriptor{ends[1]}};
}

void await_close(const FileDescriptor& reader) {
  for (char byte = 0; read(reader.number(), &byte, 1) > 0;) {
  }
}

}  // namespace

SignalWitness::SignalWitness(std::vector<std::string> words) {
  // cat never gets beyond its input, whose other end it holds itself.
  words.insert(words.begin(), {"cat", "--", "-"});
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  const pid_t parent = getpid();
  const auto input = make_pipe();
  auto closed_by_exec = make_pipe();
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, &before);
  pid_ = fork();
  if (pid_ == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent || dup2(input.reader.number(), STDIN_FILENO) < 0 ||
        dup2(input.writer.number(), STDOUT_FILENO) < 0)
      _exit(1);
    execve("/bin/cat", arguments.data(), &arguments.back());
    closed_by_exec.writer.close();  // an image may have no cat
    await_close(input.reader);
    _exit(0);
  }
  // Until its exec, the witness has gpuinfo's name and would get what is meant for gpuinfo alone.
  closed_by_exec.writer.close();
  await_close(closed_by_exec.reader);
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
