#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "diagnostics/memtest/tested_memory.hpp"

namespace gpuinfo::memtest {

// In rising order of what they explain: the run's likely kind is the greatest that any error shows.
enum class FaultKind : std::uint8_t {
  unexamined,
  injected,
  intermittent,  // stored wrong once, yet the cell works: an upset, or a neighbour's doing
  transfer,      // right when read again
  retention,
  stuck_bit,
  aliasing,
};

std::string_view name_of(FaultKind kind);

struct WordError {
  kernels::Mismatch mismatch{};
  std::string test{};
  FaultKind kind = FaultKind::unexamined;
  std::optional<std::uint64_t> reread{};
  std::optional<std::uint64_t> partner_word{};  // whose data it held
};

// Unique data names the word that it was written for.
std::optional<std::uint64_t> owner_of_value(const kernels::Mismatch& mismatch, const kernels::Pattern& pattern,
                                            std::uint64_t word_count);

// Reads the words that a sweep kept again, tries both values in each, and leaves what the sweep should have left.
void examine(TestedMemory& memory, const kernels::Sweep& sweep, bool after_long_hold, std::span<WordError> errors);

}  // namespace gpuinfo::memtest
