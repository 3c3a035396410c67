#include "kernels/access.cuh"
#include "kernels/bench.hpp"

namespace gpuinfo::kernels {
namespace {

constexpr unsigned pair_stride = 2 * bench_threads;  // the words from one of a thread's pairs to its next

template <class Arguments>
__device__ std::uint64_t word_of(unsigned pair) {
  return 2 * ((blockIdx.x * std::uint64_t{Arguments::pairs} + pair) * bench_threads + threadIdx.x);
}

__device__ WordPair data_pair(std::uint64_t word, std::uint64_t key) {
  return {data_word(word, key), data_word(word + 1, key)};
}

__device__ std::uint64_t triad_word(std::uint64_t b, std::uint64_t c) {
  return __double_as_longlong(fma(triad_scalar, __longlong_as_double(c), __longlong_as_double(b)));
}

__device__ WordPair triad_pair(WordPair b, WordPair c) {
  return {triad_word(b.first, c.first), triad_word(b.second, c.second)};
}

template <unsigned pairs, class Expected>
__device__ void read_and_compare(const std::uint64_t* words, std::uint64_t first_word, DataTally* tally,
                                 const Expected& expected_at) {
  WordPair actual[pairs];
#pragma unroll
  for (unsigned pair = 0; pair < pairs; ++pair) actual[pair] = load_pair(words + first_word + pair * pair_stride);
  unsigned bad = 0;
#pragma unroll
  for (unsigned pair = 0; pair < pairs; ++pair) {
    const WordPair expected = expected_at(first_word + pair * pair_stride);
    if (!(actual[pair] == expected))
      bad += (actual[pair].first != expected.first) + (actual[pair].second != expected.second);
  }

  // Words count as verified only through the outcome of their comparison. Thread 0 adds those of the threads that found
  // no error, and a thread that found an error adds its own.
  constexpr unsigned words_per_thread = 2 * pairs;
  const unsigned right_threads = __syncthreads_count(bad == 0);
  if (threadIdx.x == 0) add_to(tally->lane_of(blockIdx.x), right_threads * words_per_thread);
  if (bad == 0) return;
  add_to(&tally->bad, bad);
  add_to(tally->lane_of(blockIdx.x), words_per_thread);
}

template <class Real>
__device__ void multiply_add(const MultiplyAdd<Real>& arguments) {
  const unsigned seed = threadIdx.x % fma_seeds;
  const std::uint64_t result = multiply_add_chains(seed, arguments.steps, arguments.factor, arguments.addend);
  const unsigned bad = __syncthreads_count(result != arguments.expected[seed]);
  if (threadIdx.x != 0) return;
  add_to(arguments.tally->lane_of(blockIdx.x), blockDim.x);
  add_to(&arguments.tally->bad, bad);
}

}  // namespace

#define GPUINFO_BENCH_KERNEL extern "C" __global__ __launch_bounds__(bench_threads) void

GPUINFO_BENCH_KERNEL gpuinfo_read_words(const ReadWords arguments) {
  const auto expected_at = [&](std::uint64_t word) { return data_pair(word, arguments.key); };
  const std::uint64_t first_word = word_of<ReadWords>(0);
  if ((blockIdx.x + 1) * std::uint64_t{ReadWords::pairs * pair_stride} <= arguments.count) {
    read_and_compare<ReadWords::pairs>(arguments.words, first_word, arguments.tally, expected_at);
  } else {
    read_and_compare<bench_tile_words / pair_stride>(arguments.words, first_word, arguments.tally, expected_at);
  }
}

GPUINFO_BENCH_KERNEL gpuinfo_write_words(const WriteWords arguments) {
#pragma unroll
  for (unsigned pair = 0; pair < WriteWords::pairs; ++pair) {
    const std::uint64_t word = word_of<WriteWords>(pair);
    store_pair(arguments.words + word, data_pair(word, arguments.key));
  }
}

GPUINFO_BENCH_KERNEL gpuinfo_copy_words(const CopyWords arguments) {
  const std::uint64_t word = word_of<CopyWords>(0);
  store_pair(arguments.to + word, load_pair(arguments.from + word));
}

GPUINFO_BENCH_KERNEL gpuinfo_triad(const Triad arguments) {
  const std::uint64_t word = word_of<Triad>(0);
  const WordPair b = load_pair(arguments.b + word);
  const WordPair c = load_pair(arguments.c + word);
  store_pair(arguments.a + word, triad_pair(b, c));
}

GPUINFO_BENCH_KERNEL gpuinfo_verify_triad(const VerifyTriad arguments) {
  const auto expected_at = [&](std::uint64_t word) {
    return triad_pair(data_pair(word, arguments.b_key), data_pair(word, arguments.c_key));
  };
  read_and_compare<VerifyTriad::pairs>(arguments.a, word_of<VerifyTriad>(0), arguments.tally, expected_at);
}

GPUINFO_BENCH_KERNEL gpuinfo_link_lines(const LinkLines arguments) {
  const std::uint64_t line = blockIdx.x * std::uint64_t{bench_threads} + threadIdx.x;
  if (line >= arguments.line_count) return;
  arguments.words[line * words_per_line] =
      reinterpret_cast<std::uint64_t>(arguments.words + next_line(line, arguments.line_count) * words_per_line);
}

extern "C" __global__ void gpuinfo_chase_pointers(const ChasePointers arguments) {
  std::uint64_t address = *arguments.position;
  if (arguments.through_l1) {
#pragma unroll 16
    for (unsigned step = 0; step < arguments.steps; ++step) asm volatile("ld.global.ca.u64 %0, [%0];" : "+l"(address));
  } else {
#pragma unroll 16
    for (unsigned step = 0; step < arguments.steps; ++step) asm volatile("ld.global.cg.u64 %0, [%0];" : "+l"(address));
  }
  *arguments.position = address;
}

GPUINFO_BENCH_KERNEL gpuinfo_multiply_add_32(const MultiplyAdd<float> arguments) {
  multiply_add(arguments);
}

GPUINFO_BENCH_KERNEL gpuinfo_multiply_add_64(const MultiplyAdd<double> arguments) {
  multiply_add(arguments);
}

}  // namespace gpuinfo::kernels
