#include "process/worker.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <cmath>
#include <csignal>
#include <cstring>
#include <thread>

#include <fmt/format.h>

#include "core/remedies.hpp"
#include "core/shared_memory.hpp"
#include "core/text.hpp"
#include "process/signals.hpp"

namespace gpuinfo::process {
namespace {

enum class FrameKind : std::uint32_t { message, goodbye };  // NOLINT(performance-enum-size): leaves no padding

struct FrameHeader {
  FrameKind kind;
  std::uint32_t size;
};

struct Frame {
  FrameKind kind;
  std::string body;
};

void send_frame(int socket, FrameKind kind, std::string_view body) {
  // A write error is ignored: if the parent has died, the worker gets SIGTERM.
  write_all(socket, wire::encode(FrameHeader{kind, static_cast<std::uint32_t>(body.size())}).append(body));
}

std::optional<Frame> take_frame(std::string& bytes) {
  if (bytes.size() < sizeof(FrameHeader)) return std::nullopt;
  const auto header = wire::decode<FrameHeader>(bytes);
  if (bytes.size() < sizeof header + header.size) return std::nullopt;
  Frame frame{header.kind, bytes.substr(sizeof header, header.size)};
  bytes.erase(0, sizeof header + header.size);
  return frame;
}

// Appends what has arrived, up to a limit that keeps a chatty worker from holding the parent. Returns false once the
// other end has closed the socket.
bool receive_available(int socket, std::string& bytes) {
  std::array<char, 16384> buffer{};
  for (int round = 0; round < 64; ++round) {
    const auto count = recv(socket, buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (count <= 0) return count < 0 && (errno == EAGAIN || errno == EINTR);
    bytes.append(buffer.data(), static_cast<std::size_t>(count));
  }
  return true;
}

// A user's kernel can print anything, including terminal control codes.
std::string printable_line(std::string_view line) {
  std::vector<std::string> fields;
  for (const auto field : split(line, '\t')) fields.push_back(printable(field));
  return join(fields, "\t") + '\n';
}

std::vector<pid_t> unreaped;

[[noreturn]] void fail_to_start() {
  throw InternalError{"gpuinfo could not start a worker process.", errno_text(errno) + ".",
                      "Check this user's limits on processes and open files (ulimit -a)."};
}

std::pair<FileDescriptor, FileDescriptor> connected_sockets() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) fail_to_start();
  return {FileDescriptor{ends[0]}, FileDescriptor{ends[1]}};
}

// A stop request must not reach the child before its own handler is in place.
pid_t fork_with_signals_held() {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const pid_t pid = fork();
  if (pid != 0) pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return pid;
}

[[noreturn]] void run_and_exit(const Worker::Work& work, int socket) {
  std::optional<Problem> problem;
  try {
    work(Channel{socket});
  } catch (const std::exception& error) {
    problem = problem_of(error);
  } catch (...) {
    std::abort();  // nothing may unwind into the parent's code
  }
  send_frame(socket, FrameKind::goodbye, wire::encode(problem));
  _exit(0);
}

}  // namespace

void Channel::send_bytes(std::string_view bytes) const {
  send_frame(socket_, FrameKind::message, bytes);
}

std::optional<std::uint8_t> Channel::await_request(Seconds limit) const {
  beat();
  pollfd readable{socket_, POLLIN, 0};
  if (poll(&readable, 1, static_cast<int>(std::ceil(std::max(limit.count(), 0.0) * 1000))) <= 0) return std::nullopt;
  std::uint8_t what = 0;
  if (read(socket_, &what, 1) != 1) throw StoppedError{"The parent process has ended."};
  return what;
}

Worker::Worker(const Work& work, Listener listener)
    : heartbeat_{make_shared_across_fork<Heartbeat>()}, listener_{std::move(listener)} {
  FileDescriptor child_socket;
  FileDescriptor child_output;
  std::tie(socket_, child_socket) = connected_sockets();
  std::tie(output_, child_output) = connected_sockets();

  const pid_t parent = getpid();
  pid_ = fork_with_signals_held();
  if (pid_ < 0) fail_to_start();
  if (pid_ > 0) return;

  catch_stop_requests();
  if (getppid() != parent) _exit(1);
  own_heartbeat = heartbeat_.get();
  socket_.close();
  output_.close();
  // A worker stuck in the kernel must not keep the caller's pipes open.
  close(STDIN_FILENO);
  open("/dev/null", O_RDONLY);
  dup2(child_output.number(), STDOUT_FILENO);
  dup2(child_output.number(), STDERR_FILENO);
  run_and_exit(work, child_socket.number());
}

Worker::~Worker() {
  if (exited_) return;
  if (!said_goodbye_) kill();
  unreaped.push_back(pid_);
}

void Worker::update_process_state() {
  while (!exited_) {
    const pid_t changed = waitpid(pid_, &wait_status_, WNOHANG | WUNTRACED | WCONTINUED);
    if (changed == 0) return;
    suspended_ = changed > 0 && WIFSTOPPED(wait_status_);
    exited_ = changed < 0 || WIFEXITED(wait_status_) || WIFSIGNALED(wait_status_);
  }
}

void Worker::collect() {
  // Check for the exit first and read afterwards, so that nothing the worker sent before it exited is missed.
  update_process_state();
  if (socket_ && !receive_available(socket_.number(), unread_)) socket_.close();
  deliver_messages();
  pass_output_on();
}

// Copies the worker's output to stderr in whole lines, so that the lines of several workers do not mix.
void Worker::pass_output_on() {
  if (output_ && !receive_available(output_.number(), unprinted_)) output_.close();
  const auto ready = finished() || unprinted_.size() > MiB ? unprinted_.size() : unprinted_.rfind('\n') + 1;
  if (ready == 0) return;
  auto lines = std::string_view{unprinted_}.substr(0, ready);
  if (lines.ends_with('\n')) lines.remove_suffix(1);
  std::string text;
  for (const auto line : split(lines, '\n')) text += printable_line(line);
  write_all(STDERR_FILENO, text);
  unprinted_.erase(0, ready);
}

void Worker::deliver_messages() {
  while (const auto frame = take_frame(unread_)) {
    if (frame->kind == FrameKind::goodbye) {
      said_goodbye_ = true;
      thrown_ = wire::decode<std::optional<Problem>>(frame->body);
    } else {
      listener_(frame->body);
    }
  }
}

void Worker::request(std::uint8_t what) const {
  // A send error is ignored: collect() notices a worker that has exited.
  if (socket_) ::send(socket_.number(), &what, 1, MSG_NOSIGNAL | MSG_DONTWAIT);
}

void Worker::ask_to_stop() const {
  if (exited_) return;
  ::kill(pid_, SIGTERM);
  if (suspended_) ::kill(pid_, SIGCONT);
}

void Worker::kill() const {
  if (!exited_) ::kill(pid_, SIGKILL);
}

std::vector<int> Worker::open_descriptors() const {
  std::vector<int> descriptors;
  if (socket_) descriptors.push_back(socket_.number());
  if (output_) descriptors.push_back(output_.number());
  return descriptors;
}

std::optional<Problem> Worker::problem() const {
  if (said_goodbye_) return thrown_;
  const auto how = WIFSIGNALED(wait_status_) ? strsignal(WTERMSIG(wait_status_))
                                             : fmt::format("exit status {}", WEXITSTATUS(wait_status_));
  const auto where = heartbeat_->calls_in_flight > 0 ? fmt::format(" in {}", heartbeat_->last_call.load()) : "";
  return Problem{ErrorKind::internal, fmt::format("The worker process died{} ({}).", where, how),
                 "That says nothing about the GPU's health.", remedies::rerun_with_call_log};
}

std::size_t reap_workers() {
  for (const Stopwatch waited;; std::this_thread::sleep_for(waited.elapsed() / 50)) {
    std::erase_if(unreaped, [](pid_t pid) { return waitpid(pid, nullptr, WNOHANG) != 0; });
    if (unreaped.empty() || waited.elapsed() > stop_grace / 2) return unreaped.size();
  }
}

}  // namespace gpuinfo::process
