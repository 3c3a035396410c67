#pragma once

#include <cstdint>

#include "kernels/pattern.hpp"

// A sweep is one pass over the tested memory. This file has what a sweep does at each address, and how its kernels
// report.
namespace gpuinfo::kernels {

enum class Action : std::uint8_t {
  write,
  disturb,  // write all but a modulo pattern's targets
  verify,
  invert,     // verify, then write the complement
  half_step,  // verify, then invert only half the groups, so that a neighbour's damage is not overwritten
};

enum class Order : std::uint8_t { ascending, descending, scattered };

struct Sweep {
  Action action = Action::write;
  Pattern pattern;
  Order order = Order::ascending;
  std::uint32_t next_half = 0;  // the pattern's `half` after a half-step
};

GPUINFO_SHARED constexpr bool verifies(Action action) {
  return action != Action::write && action != Action::disturb;
}

// Whether a verifying sweep leaves the complement in the pair at this word.
GPUINFO_SHARED bool inverts(Action action, const Sweep& sweep, std::uint64_t word) {
  if (action != Action::half_step) return action == Action::invert;
  const std::uint32_t hash = group_hash(sweep.pattern, word);
  return ((hash & sweep.pattern.half) != 0) != ((hash & sweep.next_half) != 0);
}

struct Mismatch {
  std::uint64_t word;
  std::uint64_t expected;
  std::uint64_t actual;
};

inline constexpr unsigned region_count = 64;
inline constexpr unsigned max_mismatches = 4096;

// NOLINTBEGIN(modernize-avoid-c-arrays): device code has no std::array
struct Counts {
  // Every block adds the number of words that it verified to one of several counters. A single counter would be slower
  // than the memory under test.
  struct alignas(32) Lane {
    std::uint64_t words;
  };
  static constexpr unsigned lane_count = 64;

  Lane verified[lane_count];
  std::uint64_t bad_words;
  std::uint64_t by_bit[64];
  std::uint64_t by_region[region_count];
  std::uint64_t mismatches_offered;  // may exceed max_mismatches
};

struct Tally {
  Counts counts;
  Mismatch mismatches[max_mismatches];
};
// NOLINTEND(modernize-avoid-c-arrays)

// The block size of the kernels that are not sweeps.
inline constexpr unsigned block_threads = 256;

// A block sweeps one tile, each thread taking four 16-byte accesses. With smaller tiles, an H200 cannot start blocks as
// fast as its memory serves a plain verify.
inline constexpr unsigned sweep_threads = 128;
inline constexpr unsigned pairs_per_thread = 4;
inline constexpr std::uint64_t tile_words = std::uint64_t{2} * pairs_per_thread * sweep_threads;

// The tile that a block sweeps. CUDA starts blocks only roughly in the order of their indices, so the order is
// approximate.
GPUINFO_SHARED unsigned tile_of(Order order, unsigned block, unsigned block_count) {
  constexpr unsigned window = 4096;
  if (order == Order::descending) return block_count - 1 - block;
  const bool shuffled = order == Order::scattered && block < block_count / window * window;
  return shuffled ? (block / window * window) + (block * 2531 % window) : block;
}

struct SweepArguments {
  Sweep sweep;
  std::uint64_t* words;
  std::uint64_t first_word;  // the index of words[0] in all the tested memory; even, as is the count
  std::uint64_t word_count;
  std::uint64_t words_per_region;  // whole tiles
  Tally* tally;
  unsigned kept;  // the first `kept` bad words in the tally are not overwritten, so the host can examine them
};

// Each action has its own kernel, which keeps the register count of each low.
struct WriteSweep : SweepArguments {
  static constexpr const char* kernel = "gpuinfo_write";
};
struct DisturbSweep : SweepArguments {
  static constexpr const char* kernel = "gpuinfo_disturb";
};
struct VerifySweep : SweepArguments {
  static constexpr const char* kernel = "gpuinfo_verify";
};
struct InvertSweep : SweepArguments {
  static constexpr const char* kernel = "gpuinfo_invert";
};
struct HalfStepSweep : SweepArguments {
  static constexpr const char* kernel = "gpuinfo_half_step";
};

struct MoveWords {
  static constexpr const char* kernel = "gpuinfo_move_words";
  std::uint64_t* to;
  const std::uint64_t* from;
  std::uint64_t word_count;  // a thread moves one pair
};

struct FlipBits {
  static constexpr const char* kernel = "gpuinfo_flip_bits";
  std::uint64_t* word;
  std::uint64_t mask;
};

// Fills the cache with other lines, so that the next read of tested memory has to come from DRAM.
struct EvictCache {
  static constexpr const char* kernel = "gpuinfo_evict_cache";
  WordPair* pairs;  // one for each thread
};

}  // namespace gpuinfo::kernels
