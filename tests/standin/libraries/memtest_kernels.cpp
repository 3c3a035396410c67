#include <bit>

#include "kernels/on_chip_tests.hpp"
#include "kernels/sweep.hpp"
#include "libraries/kernels.hpp"
#include "libraries/memory.hpp"

namespace standin {
namespace {

using namespace gpuinfo::kernels;

// Returns whether the word is to be left as it is.
bool note_mismatch(const SweepArguments& arguments, const Mismatch& mismatch) {
  auto& counts = arguments.tally->counts;
  ++counts.bad_words;
  ++counts.by_region[mismatch.word / arguments.words_per_region];
  for (auto wrong = mismatch.expected ^ mismatch.actual; wrong != 0; wrong &= wrong - 1)
    ++counts.by_bit[std::countr_zero(wrong)];
  const auto slot = counts.mismatches_offered++;
  if (slot < max_mismatches) arguments.tally->mismatches[slot] = mismatch;
  return slot < arguments.kept;
}

void sweep_word(const SweepArguments& arguments, std::uint64_t offset, std::uint64_t expected, bool inverting) {
  const auto word = arguments.first_word + offset;
  auto& cell = arguments.words[offset];
  if (!verifies(arguments.sweep.action)) {
    if (arguments.sweep.action == Action::write || !is_modulo_target(arguments.sweep.pattern, word)) cell = expected;
    return;
  }
  const bool kept = cell != expected && note_mismatch(arguments, {word, expected, cell});
  if (inverting && !kept) cell = ~expected;
}

// Most of the tests' time goes here. The arguments are a copy, so that the compiler knows that no store changes them.
[[gnu::flatten]] void sweep_words(SweepArguments arguments, std::uint64_t count) {
  for (std::uint64_t offset = 0; offset < count; offset += 2) {
    const auto word = arguments.first_word + offset;
    const auto expected = pair_at(arguments.sweep.pattern, word);
    const bool inverting = inverts(arguments.sweep.action, arguments.sweep, word);
    sweep_word(arguments, offset, expected.first, inverting);
    sweep_word(arguments, offset + 1, expected.second, inverting);
  }
}

template <class Arguments>
Work sweep(const Arguments& given, const Launch& launch) {
  const bool short_of_a_tile = launch.blocks > 1 && launch.gpu.suffers("skips_last_tile");
  const auto count = std::min(given.word_count, (launch.blocks - (short_of_a_tile ? 1 : 0)) * tile_words);
  const bool blind =
      launch.gpu.suffers("blind_" + std::string{Arguments::kernel}.substr(std::string_view{"gpuinfo_"}.size()));
  const auto run = [arguments = SweepArguments{given}, count, blind] {
    require_addressable(arguments.words, count * sizeof(std::uint64_t));
    sweep_words(arguments, count);
    if (blind) arguments.tally->counts.bad_words = arguments.tally->counts.mismatches_offered = 0;
    if (verifies(arguments.sweep.action)) arguments.tally->counts.verified[0].words += count;
  };
  return {run, Engine::kernel};
}

Work move_words(const MoveWords& arguments, const Launch& launch) {
  const auto bytes =
      std::min(arguments.word_count, 2 * launch.blocks * launch.threads_per_block) * sizeof(std::uint64_t);
  return {[=] { std::memcpy(arguments.to, arguments.from, bytes); }, Engine::kernel};
}

Work flip_bits(const FlipBits& arguments, const Launch& launch) {
  const auto mask = launch.gpu.suffers("ignores_flips") ? 0 : arguments.mask;
  return {[=] { *arguments.word ^= mask; }, Engine::kernel};
}

Work evict_cache(const EvictCache& arguments, const Launch& launch) {
  return {[=, bytes = launch.blocks * launch.threads_per_block * sizeof(WordPair)] {
            require_addressable(arguments.pairs, bytes);
          },
          Engine::kernel};
}

// A defect, if the scenario has one, is in SM 7.
Work test_each_sm(const auto& arguments, const Launch& launch, std::uint64_t words_per_block, const char* defect) {
  const auto run = [=, blocks = launch.blocks, &gpu = launch.gpu] {
    for (std::uint64_t block = 0; block < blocks; ++block) {
      const auto sm = block % static_cast<std::uint64_t>(gpu.card.multiprocessors);
      auto& tally = arguments.tallies[sm];
      tally.verified_words += words_per_block;
      const std::uint64_t wrong = block == 0 ? arguments.planted_mask : sm == 7 && gpu.suffers(defect) ? 4 : 0;
      if (wrong != 0 && tally.bad_words++ == 0)
        tally.first = {0, on_chip_word(arguments.key, 0, 0), on_chip_word(arguments.key, 0, 0) ^ wrong};
    }
  };
  return {run, Engine::kernel};
}

Work test_shared_memory(const TestSharedMemory& arguments, const Launch& launch) {
  return test_each_sm(arguments, launch, std::uint64_t{arguments.word_count} * shared_memory_rounds,
                      "bad_shared_memory");
}

Work test_registers(const TestRegisters& arguments, const Launch& launch) {
  return test_each_sm(arguments, launch, launch.threads_per_block * register_words * arguments.rounds, "bad_register");
}

// The words stay in the cache, so a stuck bit of the card's memory does not show.
Work test_l2(const TestL2& arguments, const Launch& launch) {
  const auto run = [arguments, wrong = launch.gpu.suffers("bad_l2") ? 4 : arguments.planted_mask] {
    require_addressable(arguments.words, arguments.word_count * sizeof(std::uint64_t));
    if (arguments.round == 0) return;
    auto& tally = arguments.tallies[0];
    const auto expected = on_chip_word(arguments.key, arguments.round - 1, 0);
    tally.verified_words += arguments.word_count;
    if (wrong != 0 && tally.bad_words++ == 0) tally.first = {0, expected, expected ^ wrong};
  };
  return {run, Engine::kernel};
}

}  // namespace

HostKernels memtest_kernels() {
  return {builtin(sweep<WriteSweep>),
          builtin(sweep<DisturbSweep>),
          builtin(sweep<VerifySweep>),
          builtin(sweep<InvertSweep>),
          builtin(sweep<HalfStepSweep>),
          builtin(move_words),
          builtin(flip_bits),
          builtin(evict_cache),
          builtin(test_shared_memory),
          builtin(test_registers),
          builtin(test_l2)};
}

}  // namespace standin
