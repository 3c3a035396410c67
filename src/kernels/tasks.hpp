#pragma once

#include <cstdint>

#include "kernels/hash.hpp"

// Small kernels that several diagnostics build their checks from. Each one that spins has a time limit.
namespace gpuinfo::kernels {

inline constexpr unsigned task_threads = 256;
inline constexpr unsigned words_per_task_thread = 8;
inline constexpr std::uint64_t words_per_task_block = std::uint64_t{task_threads} * words_per_task_thread;

// Pseudo-random, incompressible test data. Read as a double, each word is a number from 1 to 2.
GPUINFO_SHARED std::uint64_t data_word(std::uint64_t index, std::uint64_t key) {
  return (scramble(index, key) & 0x000fffffffffffff) | 0x3ff0000000000000;
}

struct DataTally {
  // Every block adds the number of words that it compared to one of several counters. A single counter would be slower
  // than the memory.
  struct alignas(32) Lane {
    std::uint64_t words;
  };
  static constexpr unsigned lane_count = 64;

  Lane verified[lane_count];  // NOLINT(modernize-avoid-c-arrays): device code has no std::array
  std::uint64_t bad;

  GPUINFO_SHARED std::uint64_t* lane_of(unsigned block) { return &verified[block % lane_count].words; }
};

struct FillData {
  static constexpr const char* kernel = "gpuinfo_fill_data";
  std::uint64_t* words;
  std::uint64_t count;
  std::uint64_t key;
};

struct VerifyData {
  static constexpr const char* kernel = "gpuinfo_verify_data";
  const std::uint64_t* words;
  std::uint64_t count;
  std::uint64_t key;
  DataTally* tally;
};

// Reads a value, waits, and writes it back scrambled. A chain of these kernels gives the expected result only if they
// run in order.
struct Mix {
  static constexpr const char* kernel = "gpuinfo_mix";
  std::uint64_t* value;
  std::uint64_t ingredient;
  std::uint64_t delay_nanoseconds;
};

// Keeps every block busy for the given time.
struct Spin {
  static constexpr const char* kernel = "gpuinfo_spin";
  std::uint64_t nanoseconds;
};

// Sets `raised`, if given, to `value`. Then waits for `awaited` to reach `value`, and stores in `arrived`, if given,
// whether it did so within the limit.
struct AwaitFlag {
  static constexpr const char* kernel = "gpuinfo_await_flag";
  std::uint64_t* raised;
  const std::uint64_t* awaited;
  std::uint64_t value;
  std::uint64_t limit_nanoseconds;
  std::uint64_t* arrived;
};

}  // namespace gpuinfo::kernels
