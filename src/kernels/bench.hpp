#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "kernels/tasks.hpp"

namespace gpuinfo::kernels {

// Word counts here are whole tiles, so a block that covers at most one tile needs no bounds checks.
inline constexpr unsigned bench_threads = 256;
inline constexpr std::uint64_t bench_tile_words = std::uint64_t{4} * bench_threads;

// A block covers two tiles, or one if it is the last and the number of tiles is odd. If every block covered one, the
// barrier at which it counts its compared words would slow the read by 0.7% on an H200.
struct ReadWords {
  static constexpr const char* kernel = "gpuinfo_read_words";
  static constexpr unsigned pairs = 4;  // for each thread
  const std::uint64_t* words;
  std::uint64_t count;
  std::uint64_t key;
  DataTally* tally;
};

struct WriteWords {
  static constexpr const char* kernel = "gpuinfo_write_words";
  static constexpr unsigned pairs = 1;
  std::uint64_t* words;
  std::uint64_t key;
};

struct CopyWords {
  static constexpr const char* kernel = "gpuinfo_copy_words";
  static constexpr unsigned pairs = 1;
  std::uint64_t* to;
  const std::uint64_t* from;
};

inline constexpr double triad_scalar = 0.4;

// a = b + scalar * c, in doubles.
struct Triad {
  static constexpr const char* kernel = "gpuinfo_triad";
  static constexpr unsigned pairs = 1;
  std::uint64_t* a;
  const std::uint64_t* b;
  const std::uint64_t* c;
};

struct VerifyTriad {
  static constexpr const char* kernel = "gpuinfo_verify_triad";
  static constexpr unsigned pairs = 2;
  const std::uint64_t* a;
  std::uint64_t b_key;
  std::uint64_t c_key;
  DataTally* tally;
};

// The pointer chase visits every cache line of a buffer, in an order that no prefetcher can guess. The number of lines
// must be a power of two.
inline constexpr std::uint64_t words_per_line = 16;

GPUINFO_SHARED std::uint64_t next_line(std::uint64_t line, std::uint64_t line_count) {
  return ((line * 6364136223846793005) + 1442695040888963407) & (line_count - 1);
}

struct LinkLines {
  static constexpr const char* kernel = "gpuinfo_link_lines";
  std::uint64_t* words;  // the first word of each line gets the address of the next
  std::uint64_t line_count;
};

struct ChasePointers {
  static constexpr const char* kernel = "gpuinfo_chase_pointers";
  std::uint64_t* position;  // the current address in the chain, which the kernel advances
  unsigned steps;
  bool through_l1;
};

inline constexpr unsigned fma_chains = 8;
inline constexpr unsigned fma_seeds = 32;

inline constexpr unsigned most_fma_steps = 8192;
template <class Real>
inline constexpr Real fma_factor = 1 + (Real{1} / 65536);
template <class Real>
inline constexpr Real fma_addend = Real{1} / 3 / 65536;

template <class Real>
GPUINFO_SHARED Real fma_chain_start(unsigned seed, unsigned chain) {
  return 1 + (static_cast<Real>((seed * fma_chains) + chain) / (4 * fma_seeds * fma_chains));
}

// Every value stays between 1 and 2, where floats are evenly spaced, and the factor is above 1. So a step never rounds
// two values to one, and an error in the lowest bit of any step reaches the end. The chains' bits are then combined as
// integers, since a floating-point sum would round that error away.
template <class Real>
GPUINFO_SHARED std::uint64_t multiply_add_chains(unsigned seed, unsigned steps, Real factor, Real addend) {
  Real x[fma_chains];  // NOLINT(modernize-avoid-c-arrays)
  for (unsigned chain = 0; chain < fma_chains; ++chain) x[chain] = fma_chain_start<Real>(seed, chain);
#ifdef __CUDA_ARCH__
#pragma unroll 32
#endif
  for (unsigned step = 0; step < steps; ++step) {
    for (auto& value : x) value = std::fma(value, factor, addend);
  }
  std::uint64_t digest = 0;
  for (const auto value : x) {
    std::conditional_t<sizeof(Real) == 4, std::uint32_t, std::uint64_t> bits = 0;
    std::memcpy(&bits, &value, sizeof bits);
    digest = (digest * 3) + bits;
  }
  return digest;
}

template <class Real>
struct MultiplyAdd {
  static constexpr const char* kernel = sizeof(Real) == 4 ? "gpuinfo_multiply_add_32" : "gpuinfo_multiply_add_64";
  unsigned steps;
  Real factor;
  Real addend;
  const std::uint64_t* expected;  // by seed, from the host
  DataTally* tally;
};

}  // namespace gpuinfo::kernels
