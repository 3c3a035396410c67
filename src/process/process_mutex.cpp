#include "process/process_mutex.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include <thread>

#include "core/heartbeat.hpp"
#include "process/signals.hpp"

namespace gpuinfo::process {
namespace {

// An fcntl record lock belongs to a process. An flock() lock would belong to the open file, which all workers share.
struct flock whole_file(short type) {
  struct flock lock{};
  lock.l_type = type;
  return lock;
}

}  // namespace

ProcessMutex::ProcessMutex() : file_{memfd_create("gpuinfo-mutex", MFD_CLOEXEC)} {}

ProcessMutex::Lock::Lock(const ProcessMutex& mutex) : file_{mutex.file_.number()} {
  constexpr Seconds patience{30};
  pid_t holder = 0;
  for (Stopwatch same_holder; same_holder.elapsed() < patience;) {
    auto lock = whole_file(F_WRLCK);
    if (fcntl(file_, F_SETLK, &lock) == 0 || fcntl(file_, F_GETLK, &lock) != 0) return;
    if (std::exchange(holder, lock.l_pid) != lock.l_pid) same_holder = {};
    throw_if_stop_requested();
    beat();
    std::this_thread::sleep_for(std::chrono::milliseconds{2});
  }
}

ProcessMutex::Lock::~Lock() {
  auto lock = whole_file(F_UNLCK);
  fcntl(file_, F_SETLK, &lock);
}

}  // namespace gpuinfo::process
