#include "diagnostics/memtest/diagnosis.hpp"

#include <array>

namespace gpuinfo::memtest {

std::string_view name_of(FaultKind kind) {
  constexpr std::array names{"unexamined", "injected",  "intermittent", "transfer",
                             "retention",  "stuck_bit", "aliasing"};
  return names.at(static_cast<std::size_t>(kind));
}

std::optional<std::uint64_t> owner_of_value(const kernels::Mismatch& mismatch, const kernels::Pattern& pattern,
                                            std::uint64_t word_count) {
  for (const auto value : {mismatch.actual, ~mismatch.actual}) {
    if (pattern.data != kernels::Data::unique) break;
    const auto owner = kernels::unscramble(value, pattern.key);
    if (owner < word_count && owner != mismatch.word) return owner;
  }
  return std::nullopt;
}

void examine(TestedMemory& memory, const kernels::Sweep& sweep, bool after_long_hold, std::span<WordError> errors) {
  std::vector<std::uint64_t> words;
  for (const auto& error : errors) words.push_back(error.mismatch.word);
  const auto write_and_read = [&](std::uint64_t polarity) {
    for (const auto& error : errors) memory.write(error.mismatch.word, error.mismatch.expected ^ polarity);
    return memory.read(words);
  };
  const auto rereads = memory.read(words);
  const auto complements = write_and_read(~std::uint64_t{0});
  const auto originals = write_and_read(0);

  for (std::size_t i = 0; i < errors.size(); ++i) {
    auto& error = errors[i];
    const auto [word, expected, actual] = error.mismatch;
    error.reread = rereads[i];
    error.partner_word = owner_of_value(error.mismatch, sweep.pattern, memory.word_count());
    const bool bit_stays_wrong =
        (((complements[i] ^ ~expected) | (originals[i] ^ expected)) & (expected ^ actual)) != 0;
    if (error.partner_word) {
      error.kind = FaultKind::aliasing;
    } else if (rereads[i] == expected) {
      error.kind = FaultKind::transfer;
    } else if (bit_stays_wrong) {
      error.kind = FaultKind::stuck_bit;
    } else {
      error.kind = after_long_hold ? FaultKind::retention : FaultKind::intermittent;
    }
    if (kernels::inverts(sweep.action, sweep, word)) memory.write(word, ~expected);
  }
}

}  // namespace gpuinfo::memtest
