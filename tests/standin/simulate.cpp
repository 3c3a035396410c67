// gpuinfo-simulate SCENARIO PROGRAM [ARGUMENT...] runs a program on a simulated machine, and exits as it does.

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <exception>
#include <iostream>
#include <span>

#include "machine.hpp"

namespace {

volatile std::sig_atomic_t child = 0;

// Returns the exit code, or minus the signal that ended the program.
int run(const standin::Machine& machine, std::span<char*> command) {
  for (const auto& [name, value] : machine.variables()) setenv(name.c_str(), value.c_str(), 1);
  child = fork();
  if (child == 0) {
    execvp(command.front(), command.data());
    std::perror(command.front());
    _exit(127);
  }
  // Signals go on to the program, so that this process outlives it and can remove the machine.
  for (const int signal_number : {SIGINT, SIGTERM, SIGHUP})
    std::signal(signal_number, [](int received) { kill(child, received); });
  int status = 0;
  if (child < 0 || waitpid(child, &status, 0) < 0) return 4;
  return WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status);
}

}  // namespace

int main(int argc, char** argv) {
  const std::span arguments{argv, static_cast<std::size_t>(argc)};
  try {
    if (arguments.size() < 3) throw std::invalid_argument{"usage: gpuinfo-simulate SCENARIO PROGRAM [ARGUMENT...]"};
    const int ending = run(standin::Machine{standin::read_scenario(arguments[1])}, arguments.subspan(2));
    if (ending == -SIGINT) {  // so that Ctrl-C stops a calling script
      std::signal(SIGINT, SIG_DFL);
      std::raise(SIGINT);
    }
    return ending < 0 ? 128 - ending : ending;
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 2;
  }
}
