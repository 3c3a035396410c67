#include <atomic>
#include <set>

#include <fmt/format.h>

#include "core/checks/stream.hpp"
#include "core/remedies.hpp"
#include "core/threads.hpp"
#include "diagnostics/stream_test/checks.hpp"
#include "gpu/graph.hpp"

namespace gpuinfo::stream_test {
namespace {

constexpr std::uint64_t microsecond = 1000;

// A value on the device that kernels scramble step by step, and the host's copy of what it must then be. Any other
// order of the steps gives a different value.
class Chain {
 public:
  explicit Chain(load::TaskKernels& tasks) : tasks_{&tasks} {
    default_stream().fill(value_.data(), 0, value_.size_bytes());
    default_stream().synchronize();
  }

  void step(const Stream& stream, std::uint64_t delay_nanoseconds = 0) {
    tasks_->kernels().launch(stream, {}, kernels::Mix{value_.data(), ++steps_, delay_nanoseconds});
    note(steps_);
  }

  // Accounts for a step that a callback or a graph makes.
  void note(std::uint64_t ingredient) { expected_ = kernels::scramble(expected_, ingredient); }

  [[nodiscard]] std::uint64_t* value() const { return value_.data(); }

  // Waits only for the stream of the last step, because correct ordering means that all other steps came before it.
  [[nodiscard]] bool is_right_after(const Stream& last) const {
    std::uint64_t actual = ~expected_;
    last.copy(&actual, value_.data(), sizeof actual);
    last.synchronize();
    return actual == expected_;
  }

 private:
  load::TaskKernels* tasks_;
  Buffer<std::uint64_t> value_{device_pool(), 1};
  std::uint64_t steps_ = 0;
  std::uint64_t expected_ = 0;
};

Check ordering_check(CheckId id, bool held, std::string passed, std::string failed) {
  synchronize();  // what ran out of order may still be running
  if (held && load::launches_block())
    return {id, CheckStatus::skip, "CUDA_LAUNCH_BLOCKING is set, so nothing could run out of order."};
  if (held) return {id, CheckStatus::pass, std::move(passed)};
  return {
      id, CheckStatus::fail, std::move(failed),
      remedies::or_tell_provider(
          "Results computed on this GPU cannot be trusted. Run gpuinfo memtest, and reinstall or update the driver.")};
}

}  // namespace

Check check_order(load::TaskKernels& tasks) {
  constexpr std::uint64_t steps = 48;
  Chain chain{tasks};
  const Buffer<std::uint64_t> aside{device_pool(), 1};
  const Stream stream;
  tasks.close_gate(stream);
  for (std::uint64_t step = 0; step < steps; ++step) {
    chain.step(stream, (steps - step) * microsecond);  // a shorter step would overtake if order broke
    if (step % 8 != 0) continue;
    stream.copy(aside.data(), chain.value(), aside.size_bytes());
    stream.fill(chain.value(), 0xff, aside.size_bytes());
    stream.copy(chain.value(), aside.data(), aside.size_bytes());
  }
  tasks.open_gate();
  return ordering_check(checks::stream_order, chain.is_right_after(stream),
                        "Kernels, copies and fills ran in the order given.", "Work in one stream ran out of order.");
}

Check check_events(load::TaskKernels& tasks) {
  constexpr std::size_t steps = 24;
  Chain chain{tasks};
  const std::vector<Stream> streams(4);
  for (std::size_t step = 0; step < steps; ++step) {
    const auto& stream = streams[step % streams.size()];
    if (step > 0) stream.wait_for(streams[(step - 1) % streams.size()]);
    chain.step(stream, 100 * microsecond);
  }
  return ordering_check(checks::stream_events, chain.is_right_after(streams[(steps - 1) % streams.size()]),
                        "Events ordered work across 4 streams.", "A stream did not wait for another's event.");
}

Check check_legacy_stream(load::TaskKernels& tasks) {
  Chain chain{tasks};
  const Stream blocking{{.follows_legacy_stream = true}};
  const auto legacy = Stream::legacy();
  for (int round = 0; round < 4; ++round) {
    chain.step(blocking, 200 * microsecond);
    chain.step(legacy, 200 * microsecond);
  }
  return ordering_check(checks::stream_legacy, chain.is_right_after(legacy),
                        "The legacy default stream and blocking streams waited for each other.",
                        "The legacy default stream and a blocking stream did not wait for each other.");
}

Check check_thread_streams(load::TaskKernels& tasks) {
  constexpr std::size_t threads = 4;
  const auto device = current_device();
  std::vector<std::shared_ptr<StreamState>> streams(threads);
  std::atomic<bool> right = true;
  run_on_threads(threads, [&](std::size_t thread) {
    const ScopedContext scope{device};
    Chain chain{tasks};
    streams[thread] = thread_stream().state();
    for (int step = 0; step < 32; ++step) chain.step(thread_stream(), 10 * microsecond);
    if (!chain.is_right_after(thread_stream())) right = false;
  });
  const bool distinct = std::set(streams.begin(), streams.end()).size() == threads;
  return ordering_check(checks::stream_per_thread, right && distinct,
                        fmt::format("{} threads each ran in order on a stream of their own.", threads),
                        "Work on a thread's own stream was lost or ran out of order.");
}

Check check_callbacks(load::TaskKernels& tasks) {
  constexpr std::uint64_t ingredient = 0xca11;
  Chain chain{tasks};
  const Buffer<std::uint64_t> on_host{pinned_pool(), 1};
  const Stream stream;
  for (int round = 0; round < 3; ++round) {
    chain.step(stream, 200 * microsecond);
    stream.copy(on_host.data(), chain.value(), on_host.size_bytes());
    stream.call_on_host([value = on_host.data()] { *value = kernels::scramble(*value, ingredient); });
    chain.note(ingredient);
    stream.copy(chain.value(), on_host.data(), on_host.size_bytes());
  }
  return ordering_check(checks::stream_callbacks, chain.is_right_after(stream),
                        "Host callbacks ran in their place in the stream.",
                        "A host callback ran out of its place in the stream.");
}

Check check_graph(load::TaskKernels& tasks) {
  constexpr int replays = 5;
  Chain chain{tasks};
  const Stream stream;
  const Stream branch;
  const auto mix = [&](const Stream& on, std::uint64_t ingredient) {
    tasks.kernels().launch(on, {}, kernels::Mix{chain.value(), ingredient, 20 * microsecond});
  };
  const Graph graph{stream, [&] {
                      mix(stream, 1);
                      branch.wait_for(stream);
                      mix(branch, 2);
                      stream.wait_for(branch);
                      mix(stream, 3);
                    }};
  const bool ran_nothing = chain.is_right_after(stream);
  for (int replay = 0; replay < replays; ++replay) {
    graph.launch(stream);
    for (const std::uint64_t ingredient : {1U, 2U, 3U}) chain.note(ingredient);
  }
  return ordering_check(checks::stream_graph, chain.is_right_after(stream) && ran_nothing,
                        fmt::format("A graph captured from 2 streams replayed correctly {} times.", replays),
                        "A captured graph gave a wrong result when it was replayed.");
}

Check check_pool_reuse(load::TaskKernels& tasks) {
  constexpr std::size_t words = 2 * MiB / sizeof(std::uint64_t);
  const Stream first;
  const Stream second;
  Pool pool{device_memory_source()};
  Buffer<std::uint64_t> early{pool, words, first};
  tasks.fill(first, early.span(), 1);
  first.synchronize();

  // The first stream still has to read its buffer when the second asks for one, and writes to it.
  tasks.close_gate(first);
  tasks.verify(first, early.span(), 1);
  early.reset();
  const Buffer<std::uint64_t> late{pool, words, second};
  tasks.fill(second, late.span(), 2);
  second.synchronize();
  tasks.open_gate();
  tasks.verify(second, late.span(), 2);
  const bool intact = tasks.take_verdict().intact();

  const Buffer<std::uint64_t> again{pool, words, second};
  const bool reused = pool.statistics().allocated_bytes == pool.statistics().locked_bytes;
  return ordering_check(checks::stream_pool_reuse, intact && reused,
                        "Memory freed on one stream went to another only once its work was done.",
                        intact ? "Memory freed on an idle stream was not reused."
                               : "Memory went to another stream while it was still in use.");
}

}  // namespace gpuinfo::stream_test
