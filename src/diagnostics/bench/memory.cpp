#include <fmt/format.h>

#include "diagnostics/bench/session.hpp"
#include "kernels/bench.hpp"

namespace gpuinfo::bench {
namespace {

constexpr std::uint64_t b_key = 0xb;
constexpr std::uint64_t c_key = 0xc000'0000'0000;

template <class Arguments>
void launch_over(Session& session, load::Words words, const Arguments& arguments) {
  const auto words_per_block = std::uint64_t{2} * Arguments::pairs * kernels::bench_threads;
  session.kernels.launch(session.stream, {divide_up(words.size(), words_per_block), kernels::bench_threads}, arguments);
}

Reading<double> peak_for(const Session& session, std::uint64_t bytes) {
  const auto& target = session.target;
  if (target.gpu.id.is_mig_instance) return Unknown{"a MIG instance has only a part of the memory system"};
  if (bytes < session.least_dram_bytes()) {
    if (session.options.size_bytes || !session.budget().beside_job())
      return Unknown{"L2 serves part of so small a buffer"};
    return Unknown{fmt::format("L2 serves part of a buffer of {}, and no more was taken because {}",
                               format_bytes(bytes), load::describe(session.budget().neighbour)),
                   session.budget().neighbour == load::Neighbour::unknown};
  }
  // An integrated GPU's clock and bus figures do not describe the host's memory.
  const auto peak = target.properties.features.integrated ? std::nullopt : target.properties.peak_bytes_per_second();
  if (!peak) return Unknown{"the driver gives no memory clock or bus width"};
  return *peak;
}

}  // namespace

void measure_memory(Session& session) {
  const auto bytes = session.buffer_bytes(8 * GiB, 3);
  const auto count = bytes / sizeof(std::uint64_t);
  const auto only_if = [&](bool needed) {
    return needed ? Buffer<std::uint64_t>{device_pool(), count} : Buffer<std::uint64_t>{};
  };
  const auto& options = session.options;
  const Buffer<std::uint64_t> a{device_pool(), count};
  const auto b = only_if(options.wants("memory.read") || options.wants("memory.copy") || options.wants("memory.triad"));
  const auto c = only_if(options.wants("memory.triad"));
  auto& tasks = session.tasks;
  if (b.size() > 0) tasks.fill(session.stream, b.span(), b_key);
  if (c.size() > 0) tasks.fill(session.stream, c.span(), c_key);

  // `touched` is the number of buffers that the benchmark reads or writes. What it wrote to `a` is verified afterwards.
  const auto run = [&](std::string_view name, int touched, const auto& enqueue, const auto& verify) {
    session.run(name, bytes, [&](std::uint64_t size) {
      const auto words = a.span().first(size / sizeof(std::uint64_t));
      session.stream.fill(a.data(), 0, size);
      auto figure = rate_of(static_cast<double>(size) * touched, session.time_on_gpu([&] { enqueue(words); }));
      verify(words);
      figure.peak = peak_for(session, size);
      figure.highest_possible_share =
          1 + ratio(static_cast<std::uint64_t>(session.target.properties.memory.l2_bytes), size);
      return figure;
    });
  };
  const auto holds_b = [&](load::Words words) { tasks.verify(session.stream, words, b_key); };

  run(
      "memory.read", 1,
      [&](load::Words words) {
        launch_over(session, words, kernels::ReadWords{b.data(), words.size(), b_key, tasks.tally_for(words.size())});
      },
      [](load::Words) {});
  run(
      "memory.write", 1, [&](load::Words words) { launch_over(session, words, kernels::WriteWords{a.data(), b_key}); },
      holds_b);
  run(
      "memory.copy", 2, [&](load::Words words) { launch_over(session, words, kernels::CopyWords{a.data(), b.data()}); },
      holds_b);
  run(
      "memory.triad", 3,
      [&](load::Words words) { launch_over(session, words, kernels::Triad{a.data(), b.data(), c.data()}); },
      [&](load::Words words) {
        launch_over(session, words, kernels::VerifyTriad{a.data(), b_key, c_key, tasks.tally_for(words.size())});
      });
}

}  // namespace gpuinfo::bench
