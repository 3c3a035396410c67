#pragma once

#include <array>
#include <cstdint>
#include <random>
#include <vector>

#include "diagnostics/memtest/tested_memory.hpp"

namespace gpuinfo::memtest {

// One fault. The victim is a bit; `other` is the aggressor's bit, or the word that the victim's address leads to.
struct ModelFault {
  enum class Kind : std::uint8_t { none, stuck_at, transition, aliasing, coupling, retention, intermittent };
  struct Cell {
    std::uint64_t word = 0;
    std::uint64_t mask = 1;
  };

  Kind kind = Kind::none;
  Cell victim{};
  Cell other{};
  bool value = false;    // that the victim is stuck at, cannot leave, is forced to, or decays to
  bool trigger = false;  // the value that the aggressor changes to
  Seconds holds_for{};
};

// Faulty DRAM behind a write-back cache, swept in slices whose 32-byte sectors run in a shuffled order.
class FaultyMemory : public TestedMemory {
 public:
  static constexpr std::uint64_t words = 1024;
  static constexpr std::uint64_t sector_words = 4;
  static constexpr std::uint64_t slice_words = 256;
  static constexpr std::size_t cached_sectors = 32;
  static constexpr std::uint64_t reads_per_intermittent_flip = 100;

  FaultyMemory(const ModelFault& fault, std::uint64_t seed);

  [[nodiscard]] std::uint64_t word_count() const override { return words; }
  Findings sweep(const kernels::Sweep& sweep, WordRange range, unsigned kept) override;
  void move(WordRange from, std::uint64_t to, Mover mover) override;
  void hold(Seconds duration) override;
  OnChipFindings test_on_chip(const OnChipStep& /*step*/) override { return {.all_verified = true}; }
  void flip(const Flip& flip) override { write(flip.word, load(flip.word) ^ flip.mask); }
  std::vector<std::uint64_t> read(std::span<const std::uint64_t> addresses) override;
  void write(std::uint64_t word, std::uint64_t value) override { write_back({{{{word, value}}}, 1}); }

 private:
  struct DirtySector {
    void add(std::uint64_t word, std::uint64_t value) { words[count++] = {word, value}; }

    std::array<std::pair<std::uint64_t, std::uint64_t>, sector_words> words;
    std::size_t count = 0;
  };

  [[nodiscard]] std::uint64_t cell_of(std::uint64_t word) const;
  std::uint64_t load(std::uint64_t word);
  void force_victim();
  void write_back(const DirtySector& sector);
  void evict_down_to(std::size_t sectors);
  DirtySector sweep_sector(const kernels::Sweep& sweep, WordRange sector, unsigned kept, Findings& findings);

  ModelFault fault_;
  std::mt19937_64 random_;
  std::vector<std::uint64_t> dram_;
  std::vector<DirtySector> cache_;
};

}  // namespace gpuinfo::memtest
