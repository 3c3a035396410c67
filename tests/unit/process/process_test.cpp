#include <csignal>
#include <span>
#include <thread>

#include "process/signals.hpp"
#include "process/supervisor.hpp"
#include "support/catch.hpp"

namespace gpuinfo::process {
namespace {

struct Nested {
  std::string name;
  std::vector<Nested> children;
  std::map<int, std::optional<Seconds>> times;

  bool operator==(const Nested&) const = default;
};

template <class Member>
struct Holding {
  int number;
  std::vector<std::optional<Member>> members;
};

// In another process, each of these would point at the wrong memory.
static_assert(wire::Carried<Holding<std::string>> && wire::Carried<Nested>);
static_assert(!wire::Carried<const char*> && !wire::Carried<Holding<int*>>);
static_assert(!wire::Carried<std::string_view> && !wire::Carried<Holding<std::string_view>>);
static_assert(!wire::Carried<std::span<int>> && !wire::Carried<std::array<void*, 2>>);
static_assert(!wire::Carried<std::shared_ptr<int>> && !wire::Carried<Reading<Holding<std::function<void()>>>>);

std::optional<Problem> problem_after(const Worker::Work& work, const Deadlines& deadlines = {}) {
  Supervisor supervisor{deadlines};
  const auto& job = supervisor.start(work, [](std::string_view) {});
  supervisor.run_to_end();
  return job.problem();
}

// As a blocked driver call does, this ignores the request to stop.
[[noreturn]] void block_forever() {
  for (;;) pause();
}

Worker::Work blocked_in(const char* call, CallKind kind) {
  return [=](const Channel&) {
    const InsideDriver inside{call, kind};
    block_forever();
  };
}

}  // namespace

TEST_CASE("the wire format carries nested values, and the reason for a missing one", "[process]") {
  const Nested sent{std::string{"a\0b", 3}, {{"child", {}, {{1, Seconds{2.5}}, {2, std::nullopt}}}}, {}};
  const auto bytes = wire::encode(sent, Reading<int>{Unknown{"not supported"}});
  std::string_view rest = bytes;
  CHECK(wire::take<Nested>(rest) == sent);
  CHECK(wire::take<Reading<int>>(rest).unknown().reason == "not supported");
  CHECK(rest.empty());
}

TEST_CASE("a message that is cut short at any byte is refused", "[process]") {
  const auto bytes = wire::encode(Nested{"name", {{"child", {}, {{1, Seconds{1}}}}}, {}});
  for (std::size_t size = 0; size < bytes.size(); ++size)
    CHECK_THROWS_AS(wire::decode<Nested>(std::string_view{bytes}.substr(0, size)), InternalError);
}

TEST_CASE("a worker's messages arrive whole and in order, and it can be asked for more", "[process]") {
  const std::vector<std::string> sent{"first", std::string(2 * MiB, 'x'), "", "asked for 7"};
  std::vector<std::string> received;
  Supervisor supervisor{{}};
  auto& job = supervisor.start(
      [&](const Channel& channel) {
        for (const auto& message : std::span{sent}.first(3)) channel.send(message);
        channel.send("asked for " + std::to_string(channel.await_request(Seconds{60}).value_or(0)));
      },
      [&](std::string_view message) { received.push_back(wire::decode<std::string>(message)); });
  supervisor.run_until([&] { return received.size() == 3; });
  job.worker().request(7);
  supervisor.run_to_end();
  CHECK_FALSE(job.problem());
  CHECK((received == sent));
}

TEST_CASE("what a worker throws reaches the parent, and its death blames no GPU", "[process]") {
  const auto thrown = problem_after([](const Channel&) { throw DeviceFaultError{"What.", "Why.", "Remedy."}; }).value();
  CHECK(thrown.kind == ErrorKind::device_fault);
  CHECK(thrown.summary() + thrown.remedy == "What. Why.Remedy.");

  const auto died = problem_after([](const Channel&) {
                      const InsideDriver inside{"cuLaunchKernel", CallKind::ordinary};
                      std::raise(SIGKILL);
                    }).value();
  CHECK(died.kind == ErrorKind::internal);
  CHECK_THAT(died.what, has("died in cuLaunchKernel"));
  CHECK(problem_after([](const Channel&) { _exit(0); }).value().kind == ErrorKind::internal);
}

TEST_CASE("only a stall inside a GPU's driver call is a hang, and it stops no other worker", "[process]") {
  Supervisor supervisor{{.call = Seconds{0.5}, .start_up = Seconds{0.5}}};
  const auto start = [&](const Worker::Work& work) { return &supervisor.start(work, [](std::string_view) {}); };
  const auto* hung = start(blocked_in("cuStreamSynchronize", CallKind::ordinary));
  const auto* starting = start(blocked_in("cuInit", CallKind::driver_start_up));
  const auto* compiling = start(blocked_in("nvrtcCompileProgram", CallKind::host_work));
  const auto* stalled = start([](const Channel&) { block_forever(); });
  const auto* slow = start([](const Channel&) {
    for (const Stopwatch working; working.elapsed() < Seconds{1}; beat()) std::this_thread::sleep_for(Seconds{0.01});
  });
  supervisor.run_to_end();
  CHECK(hung->problem().value().kind == ErrorKind::hang);
  CHECK_THAT(hung->problem().value().why, has("cuStreamSynchronize did not return"));
  CHECK(starting->problem().value().kind == ErrorKind::no_driver);
  CHECK(compiling->problem().value().kind == ErrorKind::internal);
  CHECK(stalled->problem().value().kind == ErrorKind::internal);
  CHECK_FALSE(slow->problem());
}

TEST_CASE("a worker that is stopped during a long driver call has not hung", "[process]") {
  Supervisor supervisor{{}};
  auto& job = supervisor.start(blocked_in("cuStreamSynchronize", CallKind::ordinary), [](std::string_view) {});
  supervisor.run_until([waited = Stopwatch{}] { return waited.elapsed() > Seconds{1}; });
  job.stop({ErrorKind::stopped, "The GPU is too hot."});
  supervisor.run_to_end();
  CHECK(job.problem().value().kind == ErrorKind::stopped);
}

TEST_CASE("a worker that is still making progress at the deadline is out of time, not hung", "[process]") {
  const auto problem = problem_after(
      [](const Channel&) {
        for (;; std::this_thread::sleep_for(Seconds{0.01})) {
          const InsideDriver inside{"cuStreamQuery", CallKind::ordinary};
          throw_if_stop_requested();
        }
      },
      {.overall = Seconds{0.1}});
  CHECK(problem.value().kind == ErrorKind::stopped);
  CHECK_THAT(problem.value().what, has("Out of time"));
}

}  // namespace gpuinfo::process
