#include "process/child_command.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <climits>
#include <filesystem>
#include <utility>

#include "core/text.hpp"
#include "gpuinfo/error.hpp"
#include "process/signals.hpp"

namespace gpuinfo::process {
namespace {

// What tells the keeper to kill the job. Nothing else sends it.
constexpr int order_to_kill = SIGSTKFLT;

// A signal to a process group reaches all its members well within this time.
constexpr Seconds time_for_a_group_signal{0.05};

struct News {
  // NOLINTNEXTLINE(performance-enum-size): leaves no padding
  enum class Kind : int { started, cannot_start, signalled, peak_kibibytes, ended, all_ended } kind;
  int value = 0;
};

void send_news(int socket, News news) {
  send(socket, &news, sizeof news, MSG_NOSIGNAL);
}

sigset_t signals_to_pass_on() {
  sigset_t set;
  sigemptyset(&set);
  for (const int number : signals_for_a_job()) sigaddset(&set, number);
  return set;
}

[[noreturn]] void become_command(ChildCommand::Plan& plan, const sigset_t& mask, int socket) {
  send_news(socket, {News::Kind::started, getpid()});
  // The command starts once the witness is there. Signals stay pending until then.
  if (char go = 0; read(socket, &go, 1) != 1) _exit(1);
  plan.before_exec();
  std::vector<char*> arguments;
  arguments.reserve(plan.words.size() + 1);
  for (auto& word : plan.words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  restore_inherited_signals();
  sigprocmask(SIG_SETMASK, &mask, nullptr);
  execvp(arguments.front(), arguments.data());
  const int cause = errno;
  send_news(socket, {News::Kind::cannot_start, cause});
  _exit(cause == ENOENT ? 127 : 126);
}

// A keeper that outlives gpuinfo must not hold the caller's pipes open.
void close_all_but(int kept) {
  std::vector<int> descriptors{STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO};
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator{"/proc/self/fd", ignored})
    descriptors.push_back(to_integer<int>(entry.path().filename().native()).value_or(kept));
  for (const int descriptor : descriptors) {
    if (descriptor != kept) close(descriptor);
  }
}

// In the keeper: stops gpuinfo for as long as the command is stopped.
class StopMirror {
 public:
  void follow(int wait_status) {
    const bool was_stopped = std::exchange(is_stopped_, WIFSTOPPED(wait_status));
    if (getppid() == gpuinfo_ && (is_stopped_ || was_stopped))
      kill(gpuinfo_, is_stopped_ ? WSTOPSIG(wait_status) : SIGCONT);
  }

 private:
  pid_t gpuinfo_ = getppid();
  bool is_stopped_ = false;
};

// Returns whether any process of the job is left.
bool reap(pid_t command, StopMirror& mirror, int socket) {
  std::optional<int> command_status;
  pid_t ended = 0;
  rusage usage{};
  for (int status = 0; (ended = wait4(-1, &status, WNOHANG | WUNTRACED | WCONTINUED, &usage)) > 0;) {
    if (ended != command) continue;
    send_news(socket, {News::Kind::peak_kibibytes, static_cast<int>(std::min<long>(usage.ru_maxrss, INT_MAX))});
    mirror.follow(status);
    if (WIFEXITED(status) || WIFSIGNALED(status)) command_status = status;
  }
  // all_ended goes first, so that gpuinfo knows whether any process is left when it learns of the command's
  // end.
  if (ended < 0) send_news(socket, {News::Kind::all_ended});
  if (command_status) send_news(socket, {News::Kind::ended, *command_status});
  return ended == 0;
}

// A killed process's children pass to the keeper, which kills them in its next round.
void kill_children() {
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator{"/proc", ignored}) {
    const auto pid = to_integer<pid_t>(entry.path().filename().native());
    siginfo_t unused{};
    if (pid && waitid(P_PID, static_cast<id_t>(*pid), &unused, WEXITED | WNOHANG | WNOWAIT) == 0) kill(*pid, SIGKILL);
  }
}

[[noreturn]] void become_keeper(ChildCommand::Plan& plan, const sigset_t& mask, int socket) {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, nullptr);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  if (plan.dies_with_gpuinfo) prctl(PR_SET_PDEATHSIG, order_to_kill);
  StopMirror mirror;
  const pid_t command = fork();
  if (command == 0) become_command(plan, mask, socket);
  if (command < 0) _exit(1);
  prctl(PR_SET_NAME, "job-keeper");  // so that `pkill -9 gpuinfo` leaves it to clean up
  close_all_but(socket);

  auto awaited = signals_to_pass_on();
  sigaddset(&awaited, SIGCHLD);
  if (plan.dies_with_gpuinfo) sigaddset(&awaited, order_to_kill);
  for (bool any_left = true, kills = false; any_left;) {
    siginfo_t info{};
    const timespec between_rounds{0, 20'000'000};
    const int signal_number = sigtimedwait(&awaited, &info, kills ? &between_rounds : nullptr);
    if (signal_number == SIGCHLD) any_left = reap(command, mirror, socket);
    kills = kills || signal_number == order_to_kill;
    if (kills) {
      kill_children();
      continue;
    }
    // What the command sends to its parent is not echoed.
    if (signal_number != SIGCHLD && signal_number > 0 && info.si_code <= SI_USER && info.si_pid != command)
      send_news(socket, {News::Kind::signalled, signal_number});
  }
  for (char byte = 0; read(socket, &byte, 1) > 0;) {
  }
  plan.clean_up();
  _exit(0);
}

}  // namespace

ChildCommand::ChildCommand(Plan plan) : plan_{std::move(plan)} {
  std::array ends{-1, -1};
  socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data());
  socket_ = FileDescriptor{ends[0]};
  FileDescriptor keepers_end{ends[1]};
  const auto passed_on = signals_to_pass_on();
  sigprocmask(SIG_BLOCK, &passed_on, &mask_before_);
  signals_ = FileDescriptor{signalfd(-1, &passed_on, SFD_NONBLOCK | SFD_CLOEXEC)};
  prctl(PR_SET_CHILD_SUBREAPER, 1);  // in case the keeper is killed
  if (socket_ && signals_) keeper_ = fork();
  if (keeper_ == 0) {
    socket_.close();
    become_keeper(plan_, mask_before_, keepers_end.number());
  }
  keepers_end.close();
  witness_ = std::make_unique<SignalWitness>(plan_.words);
  send(socket_.number(), "", 1, MSG_NOSIGNAL);
  while (pid_ < 0 && socket_) read_news(0);
  if (pid_ > 0) return;
  sigprocmask(SIG_SETMASK, &mask_before_, nullptr);
  plan_.clean_up();
  throw InternalError{"gpuinfo could not start a process for the command.", "",
                      "Check this user's limits on processes and open files (ulimit -a)."};
}

ChildCommand::~ChildCommand() {
  if (!socket_) plan_.clean_up();
  // close() would not wake the keeper, since forked workers hold copies of the descriptor.
  shutdown(socket_.number(), SHUT_RDWR);
  if (all_have_ended_) waitpid(keeper_, nullptr, 0);
  if (plan_.dies_with_gpuinfo) sigprocmask(SIG_SETMASK, &mask_before_, nullptr);  // another command may follow
}

void ChildCommand::attend(Seconds longest, const std::vector<int>& also_watched) {
  std::vector<pollfd> watched{{socket_.number(), POLLIN, 0}, {signals_.number(), POLLIN, 0}};
  for (const int descriptor : also_watched) watched.push_back({descriptor, POLLIN, 0});
  poll(watched.data(), watched.size(), static_cast<int>(longest / std::chrono::milliseconds{1}));
  read_news(MSG_DONTWAIT);
  if (int status = 0; !socket_ && !ending_ && waitpid(pid_, &status, WNOHANG) == pid_) note_end(status);
  if (!signals_) return;
  pass_signals_on();
  if (!ending_) return;
  // From here on, an interrupt is meant for gpuinfo.
  signals_.close();
  witness_.reset();
  sigset_t interrupts;
  sigemptyset(&interrupts);
  sigaddset(&interrupts, SIGINT);
  sigaddset(&interrupts, SIGTERM);
  sigprocmask(SIG_UNBLOCK, &interrupts, nullptr);
}

void ChildCommand::kill_all() const {
  kill(keeper_, order_to_kill);
}

void ChildCommand::read_news(int flags) {
  for (News news{}; socket_; flags = MSG_DONTWAIT) {
    const auto size = recv(socket_.number(), &news, sizeof news, flags);
    if (size == 0) socket_.close();
    if (size <= 0) return;
    switch (news.kind) {
      case News::Kind::started: pid_ = news.value; break;
      case News::Kind::cannot_start: start_errno_ = news.value; break;
      case News::Kind::signalled: deliveries_.try_emplace(news.value); break;
      case News::Kind::peak_kibibytes: peak_resident_bytes_ = static_cast<std::uint64_t>(news.value) * KiB; break;
      case News::Kind::ended: note_end(news.value); break;
      case News::Kind::all_ended: all_have_ended_ = true; break;
    }
  }
}

void ChildCommand::note_end(int wait_status) {
  ending_ = WIFSIGNALED(wait_status) ? Ending{128 + WTERMSIG(wait_status), WTERMSIG(wait_status)}
                                     : Ending{WEXITSTATUS(wait_status), std::nullopt, start_errno_};
}

void ChildCommand::read_signals() {
  for (signalfd_siginfo info{}; read(signals_.number(), &info, sizeof info) > 0;) {
    // The kernel sends SIGXCPU for gpuinfo's own CPU time, and the keeper sends SIGCONT because the command goes on.
    const bool is_for_gpuinfo =
        (info.ssi_signo == SIGXCPU && info.ssi_code == SI_KERNEL) || std::cmp_equal(info.ssi_pid, keeper_);
    if (!is_for_gpuinfo) deliveries_[static_cast<int>(info.ssi_signo)].to_gpuinfo = true;
    if (info.ssi_signo == SIGTERM || info.ssi_signo == SIGINT || info.ssi_signo == SIGHUP)
      was_asked_to_end_ = static_cast<int>(info.ssi_signo);
  }
}

void ChildCommand::pass_signals_on() {
  read_signals();
  const auto is_due = [](const auto& each) { return each.second.since.elapsed() >= time_for_a_group_signal; };
  if (std::ranges::none_of(deliveries_, is_due)) return;
  ask_witness();
  std::erase_if(deliveries_, [&](const auto& each) {
    const auto& [signal_number, delivery] = each;
    if (!is_due(each)) return false;
    const bool has_had_it = delivery.to_gpuinfo && delivery.to_group && getpgid(pid_) == getpgrp();
    if (!has_had_it && !ending_) kill(pid_, signal_number);
    return true;
  });
}

// A witness cannot forget a signal, so a new one takes over. It starts first, so that no signal finds none.
void ChildCommand::ask_witness() {
  const auto earlier = std::exchange(witness_, std::make_unique<SignalWitness>(plan_.words));
  read_signals();
  for (auto& [signal_number, delivery] : deliveries_)
    delivery.to_group = delivery.to_group || earlier->has_received(signal_number);
}

}  // namespace gpuinfo::process
