#include "kernels/access.cuh"
#include "kernels/on_chip_tests.hpp"
#include "kernels/sweep.hpp"

namespace gpuinfo::kernels {
namespace {

constexpr unsigned whole_warp = 0xffffffff;

struct BlockErrors {
  unsigned by_bit[64];
  unsigned bad_words;
  unsigned verified_words;
};

using Pairs = WordPair[pairs_per_thread];

// A thread's part of its tile.
struct Share {
  static constexpr unsigned stride = 2 * sweep_threads;

  std::uint64_t* words;
  std::uint64_t first_word;
  std::uint64_t words_from_tile_on;

  __device__ explicit Share(const SweepArguments& arguments) {
    const std::uint64_t tile_start = tile_of(arguments.sweep.order, blockIdx.x, gridDim.x) * tile_words;
    words = arguments.words + tile_start + 2 * threadIdx.x;
    first_word = arguments.first_word + tile_start + 2 * threadIdx.x;
    words_from_tile_on = arguments.word_count - tile_start;
  }

  __device__ bool has(unsigned pair) const { return 2 * threadIdx.x + pair * stride < words_from_tile_on; }
  __device__ std::uint64_t* address(unsigned pair) const { return words + pair * stride; }
  __device__ std::uint64_t word(unsigned pair) const { return first_word + pair * stride; }
};

// At its power cap an H200's SMs slow down by a third, and must still keep up with the memory. So the usual tile, which
// is whole and holds hashed data, has its own branch-free code path.
enum class Tile { usual, any };

template <Action action>
__device__ bool is_usual(const Pattern& pattern, const Share& share) {
  return share.words_from_tile_on >= tile_words && is_hashed(pattern.data) &&
         (action == Action::half_step || pattern.half == 0);
}

template <Action action, Tile tile>
__device__ WordPair value_of(const Pattern& pattern, const Share& share, unsigned pair) {
  if (tile == Tile::any) return pair_at(pattern, share.word(pair));
  const bool in_half = action == Action::half_step && is_in_half(pattern, share.word(pair));
  return complemented_if(pattern.inverted != in_half, hashed_pair(pattern, share.first_word, pair * Share::stride));
}

template <Tile tile>
__device__ void write_share(const Pattern& pattern, const Share& share) {
#pragma unroll
  for (unsigned pair = 0; pair < pairs_per_thread; ++pair) {
    if (tile == Tile::any && !share.has(pair)) return;
    store_pair(share.address(pair), value_of<Action::write, tile>(pattern, share, pair));
  }
}

// Verifies the thread's pairs, and inverts the correct ones if the action asks for that. Returns true if every pair is
// within the range and correct.
template <Action action, Tile tile>
__device__ bool verify_share(const Sweep& sweep, const Share& share, Pairs& actual) {
  const auto present = [&](unsigned pair) { return tile == Tile::usual || share.has(pair); };
#pragma unroll
  for (unsigned pair = 0; pair < pairs_per_thread; ++pair)
    actual[pair] = present(pair) ? load_pair(share.address(pair)) : WordPair{};

  bool clean = true;
#pragma unroll
  for (unsigned pair = 0; pair < pairs_per_thread; ++pair) {
    const bool right = present(pair) && actual[pair] == value_of<action, tile>(sweep.pattern, share, pair);
    clean &= right;
    if (right & inverts(action, sweep, share.word(pair)))
      store_pair(share.address(pair), complemented_if(true, actual[pair]));
  }
  return clean;
}

__device__ void count_verified(const SweepArguments& arguments, std::uint64_t words) {
  add_to(&arguments.tally->counts.verified[blockIdx.x % Counts::lane_count].words, words);
}

// Errors are added up by warp and then by block, so that a tile costs only about seventy global atomics even when every
// word is bad. Returns the word's index in the list of mismatches, or an index past the end if it is not listed.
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

// The slow path, for a tile that has an error or is cut short. All threads of the block must call this together.
__device__ void account_for_tile(const SweepArguments& arguments, const Share& share, const Pairs& actual) {
  __shared__ BlockErrors block;
  if (threadIdx.x < 64) block.by_bit[threadIdx.x] = 0;
  if (threadIdx.x == 0) block.bad_words = block.verified_words = 0;
  __syncthreads();

#pragma unroll
  for (unsigned pair = 0; pair < pairs_per_thread; ++pair) {
    const std::uint64_t word = share.word(pair);
    const WordPair expected = pair_at(arguments.sweep.pattern, word);
    const bool present = share.has(pair);
    const std::uint64_t first_slot =
        note_word(*arguments.tally, block, present, {word, expected.first, actual[pair].first});
    const std::uint64_t second_slot =
        note_word(*arguments.tally, block, present, {word + 1, expected.second, actual[pair].second});
    // Write the complement of the expected value, not of the value read, so that one upset is counted only once.
    if (present && !(actual[pair] == expected) && inverts(arguments.sweep.action, arguments.sweep, word)) {
      if (first_slot >= arguments.kept) share.address(pair)[0] = ~expected.first;
      if (second_slot >= arguments.kept) share.address(pair)[1] = ~expected.second;
    }
  }
  __syncthreads();

  Counts& counts = arguments.tally->counts;
  if (threadIdx.x < 64 && block.by_bit[threadIdx.x] != 0)
    add_to(&counts.by_bit[threadIdx.x], block.by_bit[threadIdx.x]);
  if (threadIdx.x != 0) return;
  count_verified(arguments, block.verified_words);
  add_to(&counts.bad_words, block.bad_words);
  add_to(&counts.by_region[share.first_word / arguments.words_per_region], block.bad_words);
}

template <Action action>
__device__ void verify_tile(const SweepArguments& arguments) {
  const Share share{arguments};
  Pairs actual;
  const bool clean = is_usual<action>(arguments.sweep.pattern, share)
                         ? verify_share<action, Tile::usual>(arguments.sweep, share, actual)
                         : verify_share<action, Tile::any>(arguments.sweep, share, actual);
  const unsigned clean_threads = __syncthreads_count(clean);
  if (clean_threads != sweep_threads) {
    account_for_tile(arguments, share, actual);
  } else if (threadIdx.x == 0) {
    count_verified(arguments, clean_threads * pairs_per_thread * 2);
  }
}

}  // namespace

// Without this launch bound, the compiler spends registers on the slow path, and the usual path loses 2%. A Turing SM
// fits only 8 blocks.
#if __CUDA_ARCH__ == 750
constexpr unsigned resident_blocks = 8;
#else
constexpr unsigned resident_blocks = 12;
#endif

#define GPUINFO_SWEEP_KERNEL extern "C" __global__ __launch_bounds__(sweep_threads, resident_blocks) void

GPUINFO_SWEEP_KERNEL gpuinfo_write(const WriteSweep arguments) {
  const Share share{arguments};
  if (is_usual<Action::write>(arguments.sweep.pattern, share)) {
    write_share<Tile::usual>(arguments.sweep.pattern, share);
  } else {
    write_share<Tile::any>(arguments.sweep.pattern, share);
  }
}

GPUINFO_SWEEP_KERNEL gpuinfo_disturb(const DisturbSweep arguments) {
  const Share share{arguments};
  const Pattern& pattern = arguments.sweep.pattern;
#pragma unroll
  for (unsigned pair = 0; pair < pairs_per_thread; ++pair) {
    if (!share.has(pair)) return;
    const WordPair value = pair_at(pattern, share.word(pair));
    if (is_modulo_target(pattern, share.word(pair))) {
      share.address(pair)[1] = value.second;
    } else if (is_modulo_target(pattern, share.word(pair) + 1)) {
      share.address(pair)[0] = value.first;
    } else {
      store_pair(share.address(pair), value);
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

extern "C" __global__ void gpuinfo_move_words(const MoveWords arguments) {
  const std::uint64_t offset = 2 * (blockIdx.x * std::uint64_t{block_threads} + threadIdx.x);
  if (offset < arguments.word_count) store_pair(arguments.to + offset, load_pair(arguments.from + offset));
}

// Each word is verified by a different thread from the one that wrote it, with both a value and its complement.
extern "C" __global__ void gpuinfo_test_shared_memory(const TestSharedMemory arguments) {
  extern __shared__ std::uint64_t storage[];
  volatile std::uint64_t* words = storage;
  SmTally& tally = arguments.tallies[current_sm() % max_sm_count];

  std::uint64_t verified = 0;
  for (unsigned round = 0; round < shared_memory_rounds; ++round) {
    for (unsigned i = threadIdx.x; i < arguments.word_count; i += blockDim.x)
      words[i] = on_chip_word(arguments.key, round, i);
    __syncthreads();
    if (round == 0 && blockIdx.x == 0 && threadIdx.x == 0) words[0] = words[0] ^ arguments.planted_mask;
    __syncthreads();
    for (unsigned i = blockDim.x - 1 - threadIdx.x; i < arguments.word_count; i += blockDim.x) {
      const Mismatch word{i, on_chip_word(arguments.key, round, i), words[i]};
      ++verified;
      if (word.actual != word.expected && add_to(&tally.bad_words, 1) == 0) tally.first = word;
    }
    __syncthreads();
  }
  add_to(&tally.verified_words, verified);
}

extern "C" __global__ __launch_bounds__(register_test_threads,
                                        2) void gpuinfo_test_registers(const TestRegisters arguments) {
  const unsigned first = threadIdx.x * register_words;
  std::uint64_t words[register_words];
#pragma unroll
  for (unsigned i = 0; i < register_words; ++i) words[i] = on_chip_word(arguments.key, 0, first + i);
  if (blockIdx.x == 0 && threadIdx.x == 0) words[0] ^= arguments.planted_mask;

  unsigned bad_words = 0;
  unsigned last_bad = 0;
  std::uint64_t wrong_bits = 0;
#pragma unroll 1
  for (unsigned round = 0; round < arguments.rounds; ++round) {
#pragma unroll
    for (unsigned i = 0; i < register_words; ++i) {
      if (const auto wrong = words[i] ^ on_chip_word(arguments.same_key, round, first + i); wrong != 0) {
        ++bad_words;
        last_bad = (round * register_words) + i;
        wrong_bits = wrong;
      }
      words[i] = on_chip_word(arguments.key, round + 1, first + i);
    }
  }
  SmTally& tally = arguments.tallies[current_sm() % max_sm_count];
  add_to(&tally.verified_words, arguments.rounds * register_words);
  if (bad_words == 0 || add_to(&tally.bad_words, bad_words) > 0) return;
  const unsigned word = first + last_bad % register_words;
  const auto expected = on_chip_word(arguments.key, last_bad / register_words, word);
  tally.first = {word, expected, expected ^ wrong_bits};
}

// .cg keeps the lines in L2, and out of L1.
extern "C" __global__ void gpuinfo_test_l2(const TestL2 arguments) {
  const unsigned block = arguments.round % 2 == 0 ? blockIdx.x : gridDim.x - 1 - blockIdx.x;
  const unsigned word = 2 * (block * block_threads + threadIdx.x);
  const bool is_present = word < arguments.word_count;
  auto* const pair = reinterpret_cast<ulonglong2*>(arguments.words + word);
  const auto expected = [&](unsigned round, unsigned offset) {
    return on_chip_word(arguments.key, round, word + offset);
  };
  SmTally& tally = arguments.tallies[current_sm() % max_sm_count];
  if (is_present && arguments.round > 0) {
    const ulonglong2 actual = __ldcg(pair);
    for (unsigned offset = 0; offset < 2; ++offset) {
      const Mismatch seen{word + offset, expected(arguments.round - 1, offset), offset == 0 ? actual.x : actual.y};
      if (seen.actual != seen.expected && add_to(&tally.bad_words, 1) == 0) tally.first = seen;
    }
  }
  if (is_present)
    __stcg(pair, ulonglong2{expected(arguments.round, 0) ^ (word == 0 ? arguments.planted_mask : 0),
                            expected(arguments.round, 1)});
  const unsigned pairs = __syncthreads_count(is_present && arguments.round > 0);
  if (threadIdx.x == 0 && pairs > 0) add_to(&tally.verified_words, 2 * pairs);
}

extern "C" __global__ void gpuinfo_flip_bits(const FlipBits arguments) {
  *arguments.word ^= arguments.mask;
}

extern "C" __global__ void gpuinfo_evict_cache(const EvictCache arguments) {
  const WordPair pair = load_pair(arguments.pairs + blockIdx.x * std::uint64_t{block_threads} + threadIdx.x);
  // Never true, because the buffer holds zeros. Without a use of the value, ptxas would drop the load.
  if ((pair.first & pair.second) == ~std::uint64_t{0}) arguments.pairs->first = 0;
}

}  // namespace gpuinfo::kernels
