#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/file_descriptor.hpp"
#include "core/heartbeat.hpp"
#include "core/units.hpp"
#include "gpuinfo/error.hpp"
#include "process/wire.hpp"

namespace gpuinfo::process {

// A worker's end of the socket to its parent.
class Channel {
 public:
  explicit Channel(int socket) : socket_{socket} {}

  template <class... Parts>
  void send(const Parts&... parts) const {
    send_bytes(wire::encode(parts...));
  }

  // Waits for a byte from Worker::request. Nothing if none came in time, or a signal ended the wait.
  [[nodiscard]] std::optional<std::uint8_t> await_request(Seconds limit) const;

 private:
  void send_bytes(std::string_view bytes) const;

  int socket_;
};

// A forked process that runs one function, seen from the parent. No member function waits for the process.
class Worker {
 public:
  using Work = std::function<void(const Channel&)>;
  using Listener = std::function<void(std::string_view message)>;

  Worker(const Work& work, Listener listener);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  void listen(Listener listener) { listener_ = std::move(listener); }

  // Gives new messages to the listener, copies new output to stderr, and notices if the process has exited.
  void collect();

  void request(std::uint8_t what) const;
  void ask_to_stop() const;
  void kill() const;

  [[nodiscard]] const Heartbeat& heartbeat() const { return *heartbeat_; }
  [[nodiscard]] std::vector<int> open_descriptors() const;
  // By SIGSTOP or the like.
  [[nodiscard]] bool suspended() const { return suspended_; }
  [[nodiscard]] bool exiting() const { return !socket_; }

  // Whether the work is over. The process may still be closing the driver, which takes milliseconds that the parent
  // need not wait for.
  [[nodiscard]] bool finished() const { return exited_ || said_goodbye_; }

  [[nodiscard]] bool has_exited() const { return exited_; }

  // Once finished: what the work threw, or how the process died. Empty only if the work ran to its end.
  [[nodiscard]] std::optional<Problem> problem() const;

 private:
  void update_process_state();
  void deliver_messages();
  void pass_output_on();

  std::shared_ptr<Heartbeat> heartbeat_;
  Listener listener_;
  FileDescriptor socket_;
  FileDescriptor output_;
  std::string unread_;
  std::string unprinted_;
  pid_t pid_ = -1;
  int wait_status_ = 0;
  bool exited_ = false;
  bool suspended_ = false;
  bool said_goodbye_ = false;
  std::optional<Problem> thrown_;
};

// Waits up to a second for the processes of destroyed Workers to exit. Returns how many are still alive.
std::size_t reap_workers();

}  // namespace gpuinfo::process
