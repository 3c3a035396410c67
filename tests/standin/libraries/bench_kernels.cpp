#include <bit>

#include "kernels/bench.hpp"
#include "libraries/kernels.hpp"
#include "libraries/memory.hpp"
#include "libraries/peers.hpp"

namespace standin {
namespace {

using namespace gpuinfo::kernels;

template <class Arguments, class Body>
Work over_words(const Arguments& arguments, const Launch& launch, int buffers, const Body& body) {
  auto count = 2 * launch.blocks * launch.threads_per_block * Arguments::pairs;
  if constexpr (requires { arguments.count; }) count = std::min(count, arguments.count);
  const auto run = [=] {
    std::uint64_t bad = 0;
    for (std::uint64_t i = 0; i < count; ++i) bad += body(i) ? 0 : 1;
    if constexpr (requires { arguments.tally; }) {
      *arguments.tally->lane_of(0) += count;
      arguments.tally->bad += bad;
    }
  };
  return {run, Engine::kernel,
          memory_seconds(launch.gpu, static_cast<double>(count * sizeof(std::uint64_t)) * buffers)};
}

std::uint64_t triad_word(std::uint64_t b, std::uint64_t c) {
  return std::bit_cast<std::uint64_t>(std::fma(triad_scalar, std::bit_cast<double>(c), std::bit_cast<double>(b)));
}

bool store(std::uint64_t& cell, std::uint64_t value) {
  cell = value;
  return true;
}

Work read_words(const ReadWords& it, const Launch& launch) {
  return over_words(it, launch, 1, [=](std::uint64_t i) { return it.words[i] == data_word(i, it.key); });
}

Work write_words(const WriteWords& it, const Launch& launch) {
  return over_words(it, launch, 1, [=](std::uint64_t i) { return store(it.words[i], data_word(i, it.key)); });
}

Work copy_words(const CopyWords& it, const Launch& launch) {
  auto work = over_words(it, launch, 2, [=](std::uint64_t i) { return store(it.to[i], it.from[i]); });
  const auto* source = device_holding(reinterpret_cast<CUdeviceptr>(it.from));
  const auto* target = device_holding(reinterpret_cast<CUdeviceptr>(it.to));
  if (source == nullptr || target == nullptr || source == target) return work;

  const auto bytes = 2 * launch.blocks * launch.threads_per_block * CopyWords::pairs * sizeof(std::uint64_t);
  work.seconds = peer_seconds(*source, *target, static_cast<double>(bytes), true);
  const auto& context = current_context();
  const bool has_access = reaches(context, *source) && reaches(context, *target);
  const bool writes = context.device == source;
  work.run = [=, copy = std::move(work.run)] {
    if (!has_access) throw Failure{CUDA_ERROR_ILLEGAL_ADDRESS};
    if (writes && target->simulated().suffers("drops_peer_writes")) return;
    copy();
    if (!writes && target->simulated().suffers("corrupts_peer_reads")) it.to[0] ^= 1;
  };
  return work;
}

Work triad(const Triad& it, const Launch& launch) {
  return over_words(it, launch, 3, [=](std::uint64_t i) { return store(it.a[i], triad_word(it.b[i], it.c[i])); });
}

Work verify_triad(const VerifyTriad& it, const Launch& launch) {
  return over_words(it, launch, 1, [=](std::uint64_t i) {
    return it.a[i] == triad_word(data_word(i, it.b_key), data_word(i, it.c_key));
  });
}

Work link_lines(const LinkLines& it, const Launch& /*launch*/) {
  const auto run = [=] {
    for (std::uint64_t line = 0; line < it.line_count; ++line) {
      it.words[line * words_per_line] =
          reinterpret_cast<std::uint64_t>(it.words + (next_line(line, it.line_count) * words_per_line));
    }
  };
  return {run, Engine::kernel};
}

Work chase_pointers(const ChasePointers& it, const Launch& /*launch*/) {
  const auto run = [=] {
    for (unsigned step = 0; step < it.steps; ++step) {
      const auto* next = std::bit_cast<const std::uint64_t*>(*it.position);
      require_addressable(next, sizeof *next);
      *it.position = *next;
    }
  };
  return {run, Engine::kernel, it.steps * (it.through_l1 ? 20e-9 : 200e-9)};
}

template <class Real>
Work multiply_add(const MultiplyAdd<Real>& it, const Launch& launch) {
  const auto& card = launch.gpu.card;
  const auto threads = launch.blocks * launch.threads_per_block;
  const auto steps = it.steps - (launch.gpu.suffers("bad_arithmetic") ? 1 : 0);
  // Only one thread is computed. Its result counts for all threads with the same seed.
  const auto run = [=] {
    *it.tally->lane_of(0) += threads;
    if (multiply_add_chains(1, steps, it.factor, it.addend) != it.expected[1]) it.tally->bad += threads / fma_seeds;
  };
  const bool has_64_cores = card.major == 7 || (card.minor == 0 && (card.major == 6 || card.major == 8));
  const double per_second = 1e6 * card.running_megahertz() * card.multiprocessors * (has_64_cores ? 64 : 128) * 4 /
                            sizeof(Real) * card.compute_efficiency;
  return {run, Engine::kernel, static_cast<double>(threads * fma_chains * it.steps) / per_second};
}

}  // namespace

HostKernels bench_kernels() {
  return {builtin(read_words),     builtin(write_words),         builtin(copy_words),
          builtin(triad),          builtin(verify_triad),        builtin(link_lines),
          builtin(chase_pointers), builtin(multiply_add<float>), builtin(multiply_add<double>)};
}

}  // namespace standin
