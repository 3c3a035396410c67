#include <algorithm>
#include <bit>

#include "diagnostics/bench/session.hpp"
#include "kernels/bench.hpp"
#include "kernels/images.hpp"
#include "load/cache_evictor.hpp"

namespace gpuinfo::bench {
namespace {

constexpr std::uint64_t line_bytes = kernels::words_per_line * sizeof(std::uint64_t);

enum class Level : std::uint8_t { l1, l2, dram };

Figure time_of(const load::Measurement& measurement, unsigned operations = 1) {
  return {"", measurement.median.count() / operations, measurement.noise_ratio, measurement.samples};
}

void expect_word(Session& session, const std::uint64_t* on_device, std::uint64_t expected) {
  std::uint64_t actual = ~expected;
  session.stream.copy(&actual, on_device, sizeof actual);
  session.stream.synchronize();
  session.tasks.note_compared_on_host(1, actual == expected ? 0 : 1);
}

void measure_from_host(Session& session) {
  const auto& stream = session.stream;
  const Buffer<std::uint64_t> on_device{device_pool(), 1};
  const Buffer<std::uint64_t> on_host{pinned_pool(), 1};
  const auto time_with_wait = [&](const auto& enqueue) {
    return time_of(load::measure_on_host(
        [&] {
          enqueue();
          stream.synchronize();
        },
        50));
  };

  session.run("latency.launch", 0, [&](std::uint64_t) {
    std::uint64_t expected = 0;
    stream.fill(on_device.data(), 0, sizeof expected);
    auto figure = time_with_wait([&] {
      session.tasks.kernels().launch(stream, {}, kernels::Mix{on_device.data(), 1, 0});
      expected = kernels::scramble(expected, 1);
    });
    expect_word(session, on_device.data(), expected);
    return figure;
  });
  session.run("latency.copy_to_device", sizeof(std::uint64_t), [&](std::uint64_t size) {
    *on_host.data() = kernels::data_word(0, 1);
    auto figure = time_with_wait([&] { stream.copy(on_device.data(), on_host.data(), size); });
    session.tasks.verify(stream, on_device.span(), 1);
    return figure;
  });
  session.run("latency.copy_to_host", sizeof(std::uint64_t), [&](std::uint64_t size) {
    session.tasks.fill(stream, on_device.span(), 2);
    auto figure = time_with_wait([&] { stream.copy(on_host.data(), on_device.data(), size); });
    session.tasks.note_compared_on_host(1, *on_host.data() == kernels::data_word(0, 2) ? 0 : 1);
    return figure;
  });
}

Figure chase(Session& session, std::uint64_t bytes, Level level) {
  const auto& stream = session.stream;
  const auto lines = bytes / line_bytes;
  const Buffer<std::uint64_t> chain{device_pool(), lines * kernels::words_per_line};
  const Buffer<std::uint64_t> position{device_pool(), 1};
  const auto address_of_line = [&](std::uint64_t line) {
    return reinterpret_cast<std::uint64_t>(&chain.span()[line * kernels::words_per_line]);
  };
  session.kernels.launch(stream, {divide_up(lines, kernels::bench_threads), kernels::bench_threads},
                         kernels::LinkLines{chain.data(), lines});
  const auto start = address_of_line(0);
  stream.copy(position.data(), &start, sizeof start);

  std::uint64_t steps_taken = 0;
  const auto walk = [&](std::uint64_t steps) {
    session.kernels.launch(stream, {},
                           kernels::ChasePointers{position.data(), static_cast<unsigned>(steps), level == Level::l1});
    steps_taken += steps;
  };
  // For DRAM, each sample continues along the chain to lines that no earlier sample has brought into L2.
  const auto steps = level == Level::l1   ? 65'536
                     : level == Level::l2 ? 4096
                                          : std::clamp<unsigned>(static_cast<unsigned>(lines / 64), 16, 4096);
  if (level == Level::dram) {
    const BuiltinKernels memtest_kernels{gpuinfo_memtest_image};
    load::CacheEvictor{session.target.properties, stream, load::polite_bytes(session.budget())}.evict(memtest_kernels,
                                                                                                      stream);
  }
  walk(level == Level::dram ? steps : lines);
  stream.synchronize();
  auto figure =
      time_of(load::measure([&] { return session.tasks.time(stream, [&] { walk(steps); }); }, Seconds{0.05}), steps);

  std::uint64_t line = 0;
  for (std::uint64_t step = 0; step < steps_taken % lines; ++step) line = kernels::next_line(line, lines);
  expect_word(session, position.data(), address_of_line(line));
  return figure;
}

}  // namespace

void measure_latencies(Session& session) {
  measure_from_host(session);
  const auto l2_bytes = static_cast<std::uint64_t>(session.target.properties.memory.l2_bytes);
  const auto run = [&](std::string_view name, std::uint64_t bytes, Level level) {
    session.run(name, std::bit_floor(bytes), [&](std::uint64_t size) { return chase(session, size, level); });
  };
  run("latency.l1", 8 * KiB, Level::l1);
  run("latency.l2", std::clamp(l2_bytes / 8, 16 * KiB, 2 * MiB), Level::l2);
  if (session.budget().beside_job() && !session.options.size_bytes &&
      load::polite_bytes(session.budget()) < 2 * load::CacheEvictor::least_bytes(session.target.properties)) {
    session.leave_out("latency.dram");
    return;
  }
  run("latency.dram", session.buffer_bytes(256 * MiB, 2), Level::dram);
}

}  // namespace gpuinfo::bench
