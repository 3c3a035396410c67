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

void restore_inherited_signals() {
  for (const auto& [signal_number, was_ignored] : changed_signals)
    set_action(signal_number, was_ignored ? SIG_IGN : SIG_DFL);
}

void catch_stop_requests() {
  set_action(SIGINT, SIG_IGN);  // the terminal signals the whole group, but the parent decides
  set_action(SIGHUP, SIG_IGN);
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
