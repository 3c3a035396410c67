#include "diagnostics/alloc_test/churn.hpp"

#include <algorithm>
#include <bit>
#include <random>

#include <fmt/format.h>

#include "core/checks/others.hpp"
#include "core/threads.hpp"
#include "process/signals.hpp"

namespace gpuinfo::alloc_test {
namespace {

constexpr std::uint64_t most_slots = 256;

struct Slot {
  Buffer<std::uint64_t> buffer;
  const Stream* stream = nullptr;
  std::uint64_t key = 0;
};

// `stream` may be any stream. It first waits for the stream that wrote the buffer.
void verify_and_free(load::TaskKernels& tasks, Slot& slot, const Stream& stream) {
  if (slot.stream == nullptr) return;
  if (slot.stream != &stream) stream.wait_for(*slot.stream);
  tasks.verify(stream, slot.buffer.span(), slot.key);
  slot.buffer.reset(stream);
  slot.stream = nullptr;
}

}  // namespace

Check churn(load::TaskKernels& tasks, const Options& options, std::uint64_t budget_bytes, Result& result) {
  const auto threads = options.churn.threads;
  const auto iterations = options.churn.iterations;
  const auto smallest_block = std::max<std::uint64_t>(options.step_bytes, 4 * KiB);
  const auto slots_each = std::max<std::uint64_t>(std::min(most_slots, budget_bytes / 4 / smallest_block) / threads, 1);
  const auto largest_words =
      std::clamp(budget_bytes / 4 / (slots_each * threads), KiB, 16 * MiB) / sizeof(std::uint64_t);

  const std::vector<Stream> streams(options.churn.streams);
  Pool pool{device_memory_source(), &default_stream()};
  pool.set_step_bytes(options.step_bytes);
  pool.set_cap_bytes(budget_bytes);
  std::vector<Slot> slots(slots_each * threads);

  const auto device = current_device();
  run_on_threads(threads, [&](std::size_t thread) {
    const ScopedContext scope{device};
    std::mt19937_64 random{kernels::scramble(thread, options.seed)};
    for (auto iteration = thread; iteration < iterations; iteration += threads) {
      process::throw_if_stop_requested();
      auto& slot = slots[(thread * slots_each) + (random() % slots_each)];
      verify_and_free(tasks, slot, streams[random() % streams.size()]);
      const auto magnitude = random() % static_cast<unsigned>(std::bit_width(largest_words));
      slot.stream = &streams[random() % streams.size()];
      slot.buffer = {pool, 1 + (random() % (largest_words >> magnitude)), *slot.stream};
      slot.key = random();
      tasks.fill(*slot.stream, slot.buffer.span(), slot.key);
    }
  });

  result.statistics = pool.statistics();
  result.blocks = pool.blocks();
  for (auto& slot : slots) verify_and_free(tasks, slot, streams.front());
  return tasks.take_verdict().as_check(
      checks::alloc_churn, fmt::format("{} kept their data, across {} and {}.", format_count(iterations, "buffer"),
                                       format_count(threads, "thread"), format_count(streams.size(), "stream")));
}

Check round_trip(load::TaskKernels& tasks, Pool& host_side, CheckId id, std::string_view kind,
                 std::uint64_t budget_bytes, std::uint64_t key) {
  const auto count = std::min(budget_bytes / 4, 16 * MiB) / sizeof(std::uint64_t);
  const auto& stream = default_stream();
  const Buffer<std::uint64_t> on_host{host_side, count, stream};
  const Buffer<std::uint64_t> on_device{device_pool(), count};
  const auto words = on_host.span();
  for (std::uint64_t i = 0; i < count; ++i) words[i] = kernels::data_word(i, key);

  stream.copy(on_device.data(), on_host.data(), on_host.size_bytes());
  tasks.verify(stream, on_device.span(), key);
  tasks.fill(stream, on_device.span(), ~key);
  stream.copy(on_host.data(), on_device.data(), on_host.size_bytes());
  stream.synchronize();
  for (std::uint64_t i = 0; i < count; ++i)
    tasks.note_compared_on_host(1, words[i] == kernels::data_word(i, ~key) ? 0 : 1);
  return tasks.take_verdict().as_check(
      id, fmt::format("{} of {} memory went to the GPU and back intact.", format_bytes(on_host.size_bytes()), kind));
}

}  // namespace gpuinfo::alloc_test
