#include "job/record/live_reports.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <fmt/format.h>

#include "core/cancellation.hpp"
#include "core/text.hpp"
#include "job/formats/readers.hpp"
#include "job/formats/run_recording.hpp"
#include "job/inject/ring.hpp"
#include "job/record/ancestry.hpp"
#include "job/record/workspace.hpp"

namespace gpuinfo::job::record {
namespace {

constexpr timeval longest_send{10, 0};
constexpr Seconds longest_wait_for_answer{30};

// Calls bind or connect. The address goes through a descriptor, since a socket's path may have only 107 bytes.
bool with_address_in(const std::string& folder, int socket, int (*use)(int, const sockaddr*, socklen_t)) {
  const FileDescriptor opened{open(folder.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC)};
  sockaddr_un address{AF_UNIX, {}};
  fmt::format("/proc/self/fd/{}/reports", opened.number())
      .copy(std::data(address.sun_path), sizeof address.sun_path - 1);
  return opened && use(socket, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
}

FileDescriptor new_socket() {
  return FileDescriptor{socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)};
}

bool may_ask(int connection) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && (peer.uid == 0 || peer.uid == geteuid());
}

// `run` and every process with the tracer have mapped the ring, which is in the workspace.
std::optional<std::string> workspace_in(std::string_view maps) {
  const auto ending = fmt::format("/{}", inject::ring_name);
  for (const auto line : split(maps, '\n')) {
    auto path = line.substr(std::min(line.find('/'), line.size()));
    path = path.substr(0, path.rfind(" (deleted)"));
    if (path.ends_with(ending) && contains(path, Workspace::folder_prefix))
      return std::string{path.substr(0, path.size() - ending.size())};
  }
  return std::nullopt;
}

FileDescriptor connect_to_run(pid_t pid) {
  if (!node::Host{}.exists(fmt::format("/proc/{}", pid)))
    throw UsageError{fmt::format("There is no process {}.", pid), "",
                     "gpuinfo memstat lists the processes that use a GPU."};
  // A static program has no tracer, but one of its ancestors has the ring.
  for (auto each = pid; each > 0; each = parent_of(each)) {
    const auto folder = workspace_in(node::Host{}.read(fmt::format("/proc/{}/maps", each)).value_or(""));
    if (!folder) continue;
    // The process may be in a container, which has a /tmp of its own.
    for (const auto& root : {fmt::format("/proc/{}/root", each), std::string{}}) {
      if (auto socket = new_socket(); with_address_in(root + *folder, socket.number(), connect)) return socket;
    }
    throw StoppedError{fmt::format("The gpuinfo run of process {} cannot be reached.", pid),
                       "It has ended or been killed, or its temporary folder cannot hold a socket."};
  }
  if (const FileDescriptor maps{open(fmt::format("/proc/{}/maps", pid).c_str(), O_RDONLY | O_CLOEXEC)}; !maps) {
    throw UsageError{fmt::format("Process {} is another user's.", pid),
                     "Only a job's owner and root may ask for its report.",
                     "gpuinfo memstat shows how much GPU memory each process holds."};
  }
  throw UsageError{
      fmt::format("Process {} is not running under gpuinfo run.", pid),
      "A job's tensors and lines can be seen only from its start.",
      fmt::format("Start it with gpuinfo run -- COMMAND. Without a restart, gpuinfo run --pid {} samples its total GPU "
                  "and host memory over time, and shows the GPU's other processes.",
                  pid)};
}

}  // namespace

LiveReports::LiveReports(const std::filesystem::path& folder) : listener_{new_socket()} {
  constexpr int most_waiting = 64;
  if (!with_address_in(folder, listener_.number(), bind) || listen(listener_.number(), most_waiting) != 0)
    listener_.close();
}

bool LiveReports::take_asker() {
  if (worker_) worker_->collect();
  if (asker_ || !listener_ || (worker_ && !worker_->has_exited())) return false;
  worker_.reset();
  asker_ = FileDescriptor{accept4(listener_.number(), nullptr, nullptr, SOCK_CLOEXEC)};
  if (asker_ && !may_ask(asker_.number())) asker_.close();
  since_asked_ = {};
  return time_waited().has_value();
}

std::optional<Seconds> LiveReports::time_waited() const {
  return asker_ ? std::optional{since_asked_.elapsed()} : std::nullopt;
}

void LiveReports::answer(const std::function<model::RunRecording()>& read) {
  const auto connection = std::exchange(asker_, FileDescriptor{});
  setsockopt(connection.number(), SOL_SOCKET, SO_SNDTIMEO, &longest_send, sizeof longest_send);
  try {
    worker_.emplace(
        [&](const process::Channel& /*unused*/) { write_all(connection.number(), formats::serialize(read())); },
        [](std::string_view /*unused*/) {});
  } catch (const InternalError&) {
    return;  // no process could be made, and the asker gets no answer
  }
}

model::RunRecording ask_for_live_recording(pid_t pid) {
  auto socket = connect_to_run(pid);
  pollfd readable{socket.number(), POLLIN, 0};
  for (const Stopwatch waited; poll(&readable, 1, 100) <= 0;) {
    throw_if_cancelled("waiting for gpuinfo run");
    if (waited.elapsed() > longest_wait_for_answer)
      throw StoppedError{"gpuinfo run does not answer.", "It stops whenever its job does, as after Ctrl-Z."};
  }
  if (char first = 0; recv(socket.number(), &first, 1, MSG_PEEK) != 1)
    throw StoppedError{"gpuinfo run gave no report.", "Its job may just have ended."};
  InputFile answer{"the answer of gpuinfo run", std::move(socket), formats::largest_file_bytes};
  return formats::read_run_recording(answer);
}

}  // namespace gpuinfo::job::record
