#pragma once

#include <cstdint>

#include "kernels/hash.hpp"

// What every 64-bit word of the tested memory should hold, as a function of its index alone.
namespace gpuinfo::kernels {

enum class Data : std::uint8_t {
  unique,       // differs in every word, so that no two addresses can stand in for each other
  toggling,     // unique, but each run of 2^stride words is followed by its complement, which swings every data line
  own_address,  // the word's offset in bytes
  solid,        // the key
  walking,      // a single one, a place further in each word
  modulo,       // the key in every twentieth word, starting at `stride`, and its complement in the others
};

struct Pattern {
  std::uint64_t key = 0;
  Data data = Data::unique;
  std::uint8_t stride = 0;
  bool inverted = false;

  // A pseudo-random half of the groups of 2^group_shift words is inverted: those whose hash has this bit, if any.
  std::uint8_t group_shift = 0;
  std::uint32_t half = 0;
};

struct WordPair {
  std::uint64_t first;
  std::uint64_t second;
};

GPUINFO_SHARED bool operator==(const WordPair& a, const WordPair& b) {
  return ((a.first ^ b.first) | (a.second ^ b.second)) == 0;
}

GPUINFO_SHARED std::uint32_t group_hash(const Pattern& pattern, std::uint64_t word) {
  return scramble32(static_cast<std::uint32_t>(word >> pattern.group_shift), static_cast<std::uint32_t>(pattern.key));
}

GPUINFO_SHARED std::uint64_t all_ones_if(bool condition) {
  return condition ? ~std::uint64_t{0} : 0;
}

inline constexpr unsigned modulo_period = 20;

GPUINFO_SHARED bool is_modulo_target(const Pattern& pattern, std::uint64_t word) {
  return word % modulo_period == pattern.stride;
}

GPUINFO_SHARED std::uint64_t toggling_word(const Pattern& pattern, std::uint64_t word) {
  const std::uint64_t twin_bit = std::uint64_t{1} << pattern.stride;
  return scramble(word & ~twin_bit, pattern.key) ^ all_ones_if((word & twin_bit) != 0);
}

GPUINFO_SHARED WordPair plain_pair(const Pattern& pattern, std::uint64_t word) {
  const std::uint64_t key = pattern.key;
  if (pattern.data == Data::unique) return {scramble(word, key), scramble(word + 1, key)};
  if (pattern.data == Data::toggling) return {toggling_word(pattern, word), toggling_word(pattern, word + 1)};
  if (pattern.data == Data::own_address) return {word * 8, (word + 1) * 8};
  if (pattern.data == Data::solid) return {key, key};
  if (pattern.data == Data::walking)
    return {std::uint64_t{1} << ((word + key) % 64), std::uint64_t{1} << ((word + key + 1) % 64)};
  return {key ^ all_ones_if(!is_modulo_target(pattern, word)), key ^ all_ones_if(!is_modulo_target(pattern, word + 1))};
}

// The two words from an even index on. A group never splits a pair.
GPUINFO_SHARED WordPair pair_at(const Pattern& pattern, std::uint64_t word) {
  const bool in_half = pattern.half != 0 && (group_hash(pattern, word) & pattern.half) != 0;
  const std::uint64_t polarity = all_ones_if(pattern.inverted != in_half);
  const WordPair plain = plain_pair(pattern, word);
  return {plain.first ^ polarity, plain.second ^ polarity};
}

}  // namespace gpuinfo::kernels
