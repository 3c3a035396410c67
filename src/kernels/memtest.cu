#include "kernels/access.cuh"
#include "kernels/shared_memory_test.hpp"
#include "kernels/sweep.hpp"

namespace gpuinfo::kernels {
namespace {

constexpr unsigned whole_warp = 0xffffffff;

struct BlockErrors {
  unsigned by_bit[64];
  unsigned bad_words;
  unsigned verified_words;
};

__device__ std::uint64_t tile_start(const SweepArguments& arguments) {
  return tile_of(arguments.sweep.order, blockIdx.x, gridDim.x) * tile_words;
}

__device__ std::uint64_t offset_of_pair(const SweepArguments& arguments, unsigned pair) {
  return tile_start(arguments) + 2 * (pair * sweep_threads + threadIdx.x);
}

__device__ void count_verified(const SweepArguments& arguments, std::uint64_t words) {
  add_to(&arguments.tally->counts.verified[blockIdx.x % Counts::lane_count].words, words);
}

// Counts by warp, then by block: even when every word is bad, a tile costs some seventy global additions.
// Returns the word's place in the list of mismatches, or a number past its end.
__device__ std::uint64_t note_word(Tally& tally, BlockErrors& block, bool present, const Mismatch& word) {
  const std::uint64_t wrong_bits = present ? word.expected ^ word.actual : 0;
  const unsigned present_lanes = __ballot_sync(whole_warp, present);
  const unsigned bad_lanes = __ballot_sync(whole_warp, wrong_bits != 0);
  const unsigned lane = threadIdx.x % warpSize;
  if (lane == 0) {
    atomicAdd(&block.verified_words, __popc(present_lanes));
    atomicAdd(&block.bad_words, __popc(bad_lanes));
  }
  if (bad_lanes == 0) return max_mismatches;

  unsigned low_count = 0;
  unsigned high_count = 0;
#pragma unroll 1
  for (unsigned bit = 0; bit < 32; ++bit) {
    const unsigned low = __ballot_sync(whole_warp, (wrong_bits >> bit) & 1);
    const unsigned high = __ballot_sync(whole_warp, (wrong_bits >> (bit + 32)) & 1);
    if (lane == bit) {
      low_count = __popc(low);
      high_count = __popc(high);
    }
  }
  atomicAdd(&block.by_bit[lane], low_count);
  atomicAdd(&block.by_bit[lane + 32], high_count);

  std::uint64_t* offered = &tally.counts.mismatches_offered;
  if (wrong_bits == 0 || *static_cast<volatile std::uint64_t*>(offered) >= max_mismatches) return max_mismatches;
  const std::uint64_t slot = add_to(offered, 1);
  if (slot < max_mismatches) tally.mismatches[slot] = word;
  return slot;
}

// The slow way, for a tile that has an error or is cut short. All threads of the block come here together.
__device__ void account_for_tile(const SweepArguments& arguments, const WordPair (&actual)[pairs_per_thread]) {
  __shared__ BlockErrors block;
  if (threadIdx.x < 64) block.by_bit[threadIdx.x] = 0;
  if (threadIdx.x == 0) block.bad_words = block.verified_words = 0;
  __syncthreads();

#pragma unroll
  for (unsigned pair = 0; pair < pairs_per_thread; ++pair) {
    const std::uint64_t offset = offset_of_pair(arguments, pair);
    const std::uint64_t word = arguments.first_word + offset;
    const WordPair expected = pair_at(arguments.sweep.pattern, word);
    const bool present = offset < arguments.word_count;
    const std::uint64_t first_slot =
        note_word(*arguments.tally, block, present, {word, expected.first, actual[pair].first});
    const std::uint64_t second_slot =
        note_word(*arguments.tally, block, present, {word + 1, expected.second, actual[pair].second});
    // The complement of what should be there, so that one upset is counted once.
    if (present && !(actual[pair] == expected) && inverts(arguments.sweep.action, arguments.sweep, word)) {
      if (first_slot >= arguments.kept) arguments.words[offset] = ~expected.first;
      if (second_slot >= arguments.kept) arguments.words[offset + 1] = ~expected.second;
    }
  }
  __syncthreads();

  Counts& counts = arguments.tally->counts;
  if (threadIdx.x < 64 && block.by_bit[threadIdx.x] != 0)
    add_to(&counts.by_bit[threadIdx.x], block.by_bit[threadIdx.x]);
  if (threadIdx.x != 0) return;
  count_verified(arguments, block.verified_words);
  add_to(&counts.bad_words, block.bad_words);
  add_to(&counts.by_region[(arguments.first_word + tile_start(arguments)) / arguments.words_per_region],
         block.bad_words);
}

template <Action action>
__device__ void verify_tile(const SweepArguments& arguments) {
  WordPair actual[pairs_per_thread] = {};
#pragma unroll
  for (unsigned pair = 0; pair < pairs_per_thread; ++pair) {
    const std::uint64_t offset = offset_of_pair(arguments, pair);
    if (offset < arguments.word_count) actual[pair] = load_streaming(arguments.words + offset);
  }

  bool clean = true;
#pragma unroll
  for (unsigned pair = 0; pair < pairs_per_thread; ++pair) {
    const std::uint64_t offset = offset_of_pair(arguments, pair);
    const std::uint64_t word = arguments.first_word + offset;
    const WordPair expected = pair_at(arguments.sweep.pattern, word);
    const bool right = offset < arguments.word_count && actual[pair] == expected;
    clean &= right;
    if (right && inverts(action, arguments.sweep, word)) {
      store_streaming(arguments.words + offset, {~expected.first, ~expected.second});
    }
  }

  const unsigned clean_threads = __syncthreads_count(clean);
  if (clean_threads != sweep_threads) {
    account_for_tile(arguments, actual);
  } else if (threadIdx.x == 0) {
    count_verified(arguments, clean_threads * pairs_per_thread * 2);
  }
}

}  // namespace

#define GPUINFO_SWEEP_KERNEL extern "C" __global__ __launch_bounds__(sweep_threads) void

GPUINFO_SWEEP_KERNEL gpuinfo_write(const WriteSweep arguments) {
#pragma unroll
  for (unsigned pair = 0; pair < pairs_per_thread; ++pair) {
    const std::uint64_t offset = offset_of_pair(arguments, pair);
    if (offset >= arguments.word_count) return;
    store_streaming(arguments.words + offset, pair_at(arguments.sweep.pattern, arguments.first_word + offset));
  }
}

GPUINFO_SWEEP_KERNEL gpuinfo_disturb(const DisturbSweep arguments) {
#pragma unroll
  for (unsigned pair = 0; pair < pairs_per_thread; ++pair) {
    const std::uint64_t offset = offset_of_pair(arguments, pair);
    if (offset >= arguments.word_count) return;
    const std::uint64_t word = arguments.first_word + offset;
    const WordPair value = pair_at(arguments.sweep.pattern, word);
    if (is_modulo_target(arguments.sweep.pattern, word)) {
      arguments.words[offset + 1] = value.second;
    } else if (is_modulo_target(arguments.sweep.pattern, word + 1)) {
      arguments.words[offset] = value.first;
    } else {
      store_streaming(arguments.words + offset, value);
    }
  }
}

GPUINFO_SWEEP_KERNEL gpuinfo_verify(const VerifySweep arguments) {
  verify_tile<Action::verify>(arguments);
}

GPUINFO_SWEEP_KERNEL gpuinfo_invert(const InvertSweep arguments) {
  verify_tile<Action::invert>(arguments);
}

GPUINFO_SWEEP_KERNEL gpuinfo_half_step(const HalfStepSweep arguments) {
  verify_tile<Action::half_step>(arguments);
}

GPUINFO_SWEEP_KERNEL gpuinfo_move_words(const MoveWords arguments) {
  const std::uint64_t offset = 2 * (blockIdx.x * std::uint64_t{sweep_threads} + threadIdx.x);
  if (offset < arguments.word_count) store_streaming(arguments.to + offset, load_streaming(arguments.from + offset));
}

// Each word is checked by another thread than wrote it, in both polarities.
extern "C" __global__ void gpuinfo_test_shared_memory(const TestSharedMemory arguments) {
  extern __shared__ std::uint64_t storage[];
  volatile std::uint64_t* words = storage;
  unsigned processor = 0;
  asm volatile("mov.u32 %0, %%smid;" : "=r"(processor));
  ProcessorTally& tally = arguments.tallies[processor % max_processors];

  std::uint64_t verified = 0;
  for (unsigned round = 0; round < shared_memory_rounds; ++round) {
    for (unsigned i = threadIdx.x; i < arguments.word_count; i += blockDim.x)
      words[i] = shared_word(arguments, round, i);
    __syncthreads();
    if (round == 0 && blockIdx.x == 0 && threadIdx.x == 0) words[0] = words[0] ^ arguments.planted_mask;
    __syncthreads();
    for (unsigned i = blockDim.x - 1 - threadIdx.x; i < arguments.word_count; i += blockDim.x) {
      const Mismatch word{i, shared_word(arguments, round, i), words[i]};
      ++verified;
      if (word.actual != word.expected && add_to(&tally.bad_words, 1) == 0) tally.first = word;
    }
    __syncthreads();
  }
  add_to(&tally.verified_words, verified);
}

extern "C" __global__ void gpuinfo_flip_bits(const FlipBits arguments) {
  *arguments.word ^= arguments.mask;
}

// Ordinary loads: streaming ones would only displace each other.
GPUINFO_SWEEP_KERNEL gpuinfo_evict_cache(const EvictCache arguments) {
  WordPair pair;
  asm volatile("ld.global.cg.v2.u64 {%0, %1}, [%2];"
               : "=l"(pair.first), "=l"(pair.second)
               : "l"(arguments.pairs + blockIdx.x * std::uint64_t{sweep_threads} + threadIdx.x));
  // The buffer holds zeros. Without a use, the assembler would drop the load.
  if ((pair.first & pair.second) == ~std::uint64_t{0}) arguments.pairs->first = 0;
}

}  // namespace gpuinfo::kernels
