#include "support/program.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <fstream>

namespace testing {
namespace {

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (auto& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

pid_t spawn(const std::string& shell_line, const Variables& variables, const Folder& folder) {
  prctl(PR_SET_CHILD_SUBREAPER, 1);  // so that a worker that outlives its parent can be seen, and reaped
  std::vector<std::string> words{"sh", "-c",
                                 "exec </dev/null >" + folder / "out" + " 2>" + folder / "err" + "; " + shell_line};
  std::vector<std::string> settings;
  for (const auto& [name, value] : variables) settings.push_back(std::string{name}.append("=").append(value));
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  pid_t pid = 0;
  if (posix_spawn(&pid, "/bin/sh", nullptr, &attributes, pointers_to(words).data(), pointers_to(settings).data()) != 0)
    std::abort();
  return pid;
}

Variables with_program(Variables variables) {
  const char* elsewhere = std::getenv("GPUINFO");
  variables.emplace("GPUINFO", elsewhere != nullptr ? elsewhere : GPUINFO_PROGRAM);
  return variables;
}

}  // namespace

Json Outcome::check(const std::string& id, int device) const {
  const auto report = json();
  for (const auto& each : report.at("checks")) {
    if (each.at("id") == id && (device < 0 || each.at("device") == device)) return each;
  }
  return {{"status", "absent"}, {"message", ""}, {"remedy", ""}};
}

Process::Process(const std::string& shell_line, Variables variables)
    : pid_{spawn(shell_line, with_program(std::move(variables)), folder_)} {}

Process::~Process() {
  if (finished_) return;
  kill(-pid_, SIGKILL);
  // Its workers too, since they hold the GPU's memory until they are gone.
  within(std::chrono::seconds{10}, [&] { return waitpid(-pid_, nullptr, WNOHANG) < 0; });
}

void Process::signal(int signal_number) const {
  kill(pid_, signal_number);
}

void Process::signal_all(int signal_number) const {
  kill(-pid_, signal_number);
}

unsigned Process::signal_workers(int signal_number) const {
  const auto pid = std::to_string(pid_);
  std::ifstream children{"/proc/" + pid + "/task/" + pid + "/children"};
  unsigned reached = 0;
  for (pid_t child = 0; children >> child;) {
    std::error_code ignored;
    const bool is_fork =
        std::filesystem::equivalent("/proc/" + pid + "/exe", "/proc/" + std::to_string(child) + "/exe", ignored);
    if (is_fork && kill(child, signal_number) == 0) ++reached;
  }
  return reached;
}

void Process::await_stderr(const std::string& text) const {
  if (!within(std::chrono::minutes{1}, [&] { return read_file(folder_ / "err").find(text) != std::string::npos; }))
    throw std::runtime_error{"never on stderr: " + text};
}

Outcome Process::finish() {
  int status = 0;
  if (!within(std::chrono::minutes{2}, [&] { return waitpid(pid_, &status, WNOHANG) != 0; }))
    throw std::runtime_error{"the program did not end"};
  // Killed outright, it cannot wait for its workers. They get a few seconds to end by themselves.
  const bool alone =
      within(std::chrono::seconds{WIFSIGNALED(status) ? 10 : 0}, [&] { return waitpid(-pid_, nullptr, WNOHANG) < 0; });
  finished_ = alone;
  return {WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status), read_file(folder_ / "out"),
          read_file(folder_ / "err"), !alone};
}

Outcome run_gpuinfo(const std::string& arguments, const Variables& variables) {
  return Process{"exec \"$GPUINFO\" " + arguments, variables}.finish();
}

std::vector<std::string> lines_of(const std::string& text) {
  std::vector<std::string> lines;
  std::istringstream stream{text};
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

std::string unwrapped(const std::string& text) {
  std::string result;
  std::istringstream stream{text};
  for (std::string word; stream >> word;) result.append(result.empty() ? "" : " ").append(word);
  return result;
}

}  // namespace testing
