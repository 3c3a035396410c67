#include "process/signals.hpp"

#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>

#include "gpuinfo/error.hpp"

namespace gpuinfo::process {
namespace {

std::atomic<bool> asked_to_stop{false};
std::atomic<unsigned> times_resumed{0};

struct ChangedSignal {
  int number;
  bool was_ignored = false;
};
std::array<ChangedSignal, 6> changed_signals{{{SIGINT}, {SIGTERM}, {SIGHUP}, {SIGPIPE}, {SIGXFSZ}, {SIGCHLD}}};

void set_action(int signal_number, void (*handler)(int)) {
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  sigaction(signal_number, &action, nullptr);
}

bool is_ignored(int signal_number) {
  struct sigaction action{};
  sigaction(signal_number, nullptr, &action);
  return action.sa_handler == SIG_IGN;
}

void on_interrupt(int signal_number) {
  static std::atomic<std::chrono::steady_clock::time_point> first_at;
  const auto now = std::chrono::steady_clock::now();
  if (note_interrupt(signal_number)) {
    first_at = now;
  } else if (now - first_at.load() > std::chrono::milliseconds{100}) {
    // A repeat within 100 ms does not count as a second signal: timeout(1) signals the process and then its group.
    if (signal_number == SIGINT) die_of_interrupt();
    _exit(128 + signal_number);
  }
}

void on_stop_request(int /*signal_number*/) {
  if (!asked_to_stop.exchange(true)) alarm(static_cast<unsigned>(stop_grace.count()) + 1);
}

}  // namespace

void catch_interrupts() {
  for (auto& [signal_number, was_ignored] : changed_signals) was_ignored = is_ignored(signal_number);
  set_action(SIGINT, on_interrupt);
  set_action(SIGTERM, on_interrupt);
  if (!is_ignored(SIGHUP)) set_action(SIGHUP, on_interrupt);  // under nohup, SIGHUP stays ignored
  set_action(SIGPIPE, SIG_IGN);
  set_action(SIGXFSZ, SIG_IGN);
  set_action(SIGCHLD, SIG_DFL);  // if inherited as ignored, it would hide how a worker died
}

void die_of_interrupt() {
  set_action(SIGINT, SIG_DFL);
  sigset_t interrupt;
  sigemptyset(&interrupt);
  sigaddset(&interrupt, SIGINT);
  sigprocmask(SIG_UNBLOCK, &interrupt, nullptr);
  raise(SIGINT);
  _exit(128 + SIGINT);  // a container's first process cannot be ended by its own signal
}

std::vector<int> signals_for_a_job() {
  std::vector numbers{SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGABRT,   SIGUSR1, SIGUSR2,  SIGALRM, SIGVTALRM,
                      SIGPROF, SIGXCPU, SIGPWR,  SIGIO,   SIGSTKFLT, SIGURG,  SIGWINCH, SIGCONT};
  for (int number = SIGRTMIN; number <= SIGRTMAX; ++number) numbers.push_back(number);
  return numbers;
}

void restore_inherited_signals() {
  for (const auto& [signal_number, was_ignored] : changed_signals)
    set_action(signal_number, was_ignored ? SIG_IGN : SIG_DFL);
}

void catch_stop_requests() {
  // A terminal or a scheduler signals the whole group, but the parent decides. abort() ends a worker all the same.
  for (const int number : signals_for_a_job()) set_action(number, SIG_IGN);
  set_action(SIGPIPE, SIG_IGN);
  set_action(SIGALRM, SIG_DFL);
  set_action(SIGTERM, on_stop_request);
  set_action(SIGCONT, [](int) { ++times_resumed; });
  prctl(PR_SET_PDEATHSIG, SIGTERM);

  sigset_t none;
  sigemptyset(&none);
  pthread_sigmask(SIG_SETMASK, &none, nullptr);
}

bool stop_requested() {
  return asked_to_stop;
}

void throw_if_stop_requested() {
  if (asked_to_stop) throw StoppedError{"The work was stopped before its end."};
}

unsigned resumptions() {
  return times_resumed;
}

}  // namespace gpuinfo::process
