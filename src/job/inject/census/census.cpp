#include "job/inject/census/census.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <thread>

#include "job/inject/modules.hpp"
#include "job/inject/stacks/python.hpp"
#include "job/inject/writer.hpp"

namespace gpuinfo::job::inject {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Duration = std::chrono::duration<double>;

constexpr Duration longest_wait_for_census = 5s;

constinit struct {
  int (*take_gil)() = nullptr;
  void (*drop_gil)(int) = nullptr;
  int (*holds_gil)() = nullptr;
  void* (*pause_python)() = nullptr;
  void (*resume_python)(void*) = nullptr;
  void* (*call)(void* function, const char* format, ...) = nullptr;
  void (*add_reference)(void*) = nullptr;
  void (*drop_reference)(void*) = nullptr;
  void (*clear_error)() = nullptr;
  void* none = nullptr;
} interpreter_api;

enum class CensusState : std::uint8_t { idle, under_way, closed };

constinit std::atomic<void*> census_function{nullptr};
constinit std::atomic<pid_t> process_with_thread{0};
constinit std::atomic<CensusState> census_state{CensusState::idle};

// One of the process's own threads asks at a time.
constinit struct {
  std::atomic<bool> is_taken{false};
  std::atomic<bool> is_pending{false};
  Occasion occasion{};
  pthread_t thread{};
  Duration time_limit{};
} own_request;

constinit std::atomic<Clock::time_point> first_use{};
constinit std::atomic<Clock::time_point> next_failure_census{};
constinit std::atomic<bool> has_missed_failure{false};

void take_census(Occasion occasion, pthread_t thread, Duration time_limit) {
  if (auto idle = CensusState::idle; !census_state.compare_exchange_strong(idle, CensusState::under_way)) return;
  const int gil = interpreter_api.take_gil();
  interpreter_api.drop_reference(
      interpreter_api.call(census_function, "kid", thread, occasion == Occasion::exit ? 1 : 0, time_limit.count()));
  interpreter_api.clear_error();
  interpreter_api.drop_gil(gil);
  write_event({.kind = EventKind::census_end, .bytes = static_cast<std::uint64_t>(occasion)});
  census_state = CensusState::idle;
}

void* serve_requests(void* /*unused*/) {
  auto& shared = *ring();
  write_event({.kind = EventKind::census_offered});
  for (auto answered = shared.live_requests.load();;) {
    const auto bell = shared.census_bell.load();
    if (own_request.is_pending) {
      take_census(own_request.occasion, own_request.thread, own_request.time_limit);
      own_request.is_pending = false;
      own_request.is_taken = false;
    } else if (const auto asked = shared.live_requests.load(); asked != answered) {
      answered = asked;
      take_census(Occasion::live_report, {}, 300ms);
    } else {
      syscall(SYS_futex, &shared.census_bell, FUTEX_WAIT, bell, nullptr);
    }
  }
}

void wait_until(const auto& is_done) {
  for (const auto start = Clock::now(); !is_done() && Clock::now() - start < longest_wait_for_census;)
    std::this_thread::sleep_for(200us);
}

// Returns whether the census is over.
bool request_census(Occasion occasion, Duration time_limit, Waits waits) {
  if (process_with_thread != getpid() || own_request.is_taken.exchange(true)) return false;
  own_request.occasion = occasion;
  own_request.thread = pthread_self();
  own_request.time_limit = time_limit;
  own_request.is_pending = true;
  ring()->ring_census_bell();
  const bool holds_gil = interpreter_api.holds_gil() != 0;
  if (waits == Waits::never || (holds_gil && waits == Waits::without_gil)) return false;
  void* paused = holds_gil ? interpreter_api.pause_python() : nullptr;
  wait_until([] { return !own_request.is_pending; });
  if (holds_gil) interpreter_api.resume_python(paused);
  return !own_request.is_pending;
}

}  // namespace

void prepare_for_census() {
  if (census_function == nullptr || process_with_thread.exchange(getpid()) == getpid()) return;
  first_use = Clock::now();
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);  // the job's signals must not land on the new thread
  pthread_t thread{};
  if (pthread_create(&thread, nullptr, serve_requests, nullptr) == 0) {
    pthread_detach(thread);
  } else {
    process_with_thread = 0;
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

// A job that keeps catching its failures loses at most a twentieth of its time.
void take_census_of_failure(Waits waits) {
  const auto start = Clock::now();
  has_missed_failure =
      start < next_failure_census.load() || python_is_exiting() || !request_census(Occasion::failure, 1s, waits);
  if (!has_missed_failure) next_failure_census = start + (20 * (Clock::now() - start));
}

void take_census_of_step() {
  request_census(Occasion::step, 100ms, Waits::without_gil);
}

}  // namespace gpuinfo::job::inject

// What gpuinfo_hook.py calls.
extern "C" {

// With the GIL.
[[gnu::visibility("default")]] void gpuinfo_offer_census(void* function) {
  using namespace gpuinfo::job::inject;
  auto& api = interpreter_api;
  if (ring() == nullptr || !bind(api.take_gil, "PyGILState_Ensure") || !bind(api.drop_gil, "PyGILState_Release") ||
      !bind(api.holds_gil, "PyGILState_Check") || !bind(api.pause_python, "PyEval_SaveThread") ||
      !bind(api.resume_python, "PyEval_RestoreThread") || !bind(api.call, "PyObject_CallFunction") ||
      !bind(api.add_reference, "Py_IncRef") || !bind(api.drop_reference, "Py_DecRef") ||
      !bind(api.clear_error, "PyErr_Clear") || !bind(api.none, "_Py_NoneStruct"))
    return;
  api.add_reference(function);
  census_function = function;
}

// With the GIL. Returns a new reference to a frame's variable, or to None.
[[gnu::visibility("default")]] void* gpuinfo_read_local(void* frame, std::size_t position) {
  using namespace gpuinfo::job::inject;
  void* value = local_of_frame(frame, position);
  if (value == nullptr) value = interpreter_api.none;
  interpreter_api.add_reference(value);
  return value;
}

[[gnu::visibility("default")]] void gpuinfo_send_census(const char* bytes, std::size_t size) {
  using namespace gpuinfo::job::inject;
  for (std::size_t sent = 0; sent < size; sent += largest_payload_bytes)
    write_event({.kind = EventKind::census_part}, {bytes + sent, size - sent});
}

// Without the GIL, as Python begins to exit. A thread that asked for the GIL any later would be killed.
[[gnu::visibility("default")]] void gpuinfo_close_census() {
  using namespace gpuinfo::job::inject;
  if (process_with_thread != getpid()) return;
  wait_until([] { return !own_request.is_taken; });
  const auto share_of_run = std::clamp<Duration>((Clock::now() - first_use.load()) / 100, 30ms, 1s);
  request_census(Occasion::exit, has_missed_failure ? 1s : share_of_run, Waits::without_gil);
  wait_until([] {
    auto idle = CensusState::idle;
    return census_state.compare_exchange_strong(idle, CensusState::closed);
  });
}
}
