#include "unit/diagnostics/memtest/faulty_memory.hpp"

#include <algorithm>

namespace gpuinfo::memtest {

using Kind = ModelFault::Kind;

FaultyMemory::FaultyMemory(const ModelFault& fault, std::uint64_t seed) : fault_{fault}, random_{seed}, dram_(words) {
  std::ranges::generate(dram_, std::ref(random_));
}

std::uint64_t FaultyMemory::cell_of(std::uint64_t word) const {
  return fault_.kind == Kind::aliasing && word == fault_.victim.word ? fault_.other.word : word;
}

std::uint64_t FaultyMemory::load(std::uint64_t word) {
  const bool upset =
      fault_.kind == Kind::intermittent && word == fault_.victim.word && random_() % reads_per_intermittent_flip == 0;
  return dram_[cell_of(word)] ^ (upset ? fault_.victim.mask : 0);
}

void FaultyMemory::force_victim() {
  auto& cell = dram_[fault_.victim.word];
  cell = fault_.value ? cell | fault_.victim.mask : cell & ~fault_.victim.mask;
}

void FaultyMemory::write_back(const DirtySector& sector) {
  const auto is = [&](const ModelFault::Cell& cell, bool value) {
    return ((dram_[cell.word] & cell.mask) != 0) == value;
  };
  const bool aggressor_can_fire = !is(fault_.other, fault_.trigger);
  const bool victim_is_trapped = is(fault_.victim, fault_.value);
  for (const auto& [word, value] : std::span{sector.words}.first(sector.count)) dram_[cell_of(word)] = value;
  if (fault_.kind == Kind::stuck_at || (fault_.kind == Kind::transition && victim_is_trapped) ||
      (fault_.kind == Kind::coupling && aggressor_can_fire && is(fault_.other, fault_.trigger))) {
    force_victim();
  }
}

void FaultyMemory::evict_down_to(std::size_t sectors) {
  while (cache_.size() > sectors) {
    std::swap(cache_[random_() % cache_.size()], cache_.back());
    write_back(cache_.back());
    cache_.pop_back();
  }
}

FaultyMemory::DirtySector FaultyMemory::sweep_sector(const kernels::Sweep& sweep, WordRange sector, unsigned kept,
                                                     Findings& findings) {
  DirtySector dirty;
  for (auto word = sector.first; word < sector.first + sector.count; ++word) {
    const auto pair = kernels::pair_at(sweep.pattern, round_down(word, 2));
    const auto expected = word % 2 == 0 ? pair.first : pair.second;
    if (!kernels::verifies(sweep.action)) {
      if (sweep.action == kernels::Action::write || !kernels::is_modulo_target(sweep.pattern, word))
        dirty.add(word, expected);
      continue;
    }
    ++findings.verified_words;
    if (const auto actual = load(word); actual != expected) {
      findings.mismatches.push_back({word, expected, actual});
      if (++findings.bad_words <= kept) continue;
    }
    if (kernels::inverts(sweep.action, sweep, word)) dirty.add(word, ~expected);
  }
  return dirty;
}

[[gnu::flatten]] Findings FaultyMemory::sweep(const kernels::Sweep& sweep, WordRange range, unsigned kept) {
  Findings findings;
  const auto end = range.first + range.count;
  std::vector<std::uint64_t> waiting;
  const auto slices = divide_up(range.count, slice_words);
  for (std::uint64_t done = 0; done < slices; ++done) {
    const auto first =
        range.first + ((sweep.order == kernels::Order::descending ? slices - 1 - done : done) * slice_words);
    for (auto word = first; word < std::min(end, first + slice_words); word += sector_words) waiting.push_back(word);
    for (; !waiting.empty(); waiting.pop_back()) {
      std::swap(waiting[random_() % waiting.size()], waiting.back());
      const auto dirty =
          sweep_sector(sweep, {waiting.back(), std::min(sector_words, end - waiting.back())}, kept, findings);
      if (dirty.count > 0) cache_.push_back(dirty);
      evict_down_to(cached_sectors);
    }
  }
  evict_down_to(0);
  return findings;
}

void FaultyMemory::move(WordRange from, std::uint64_t to, Mover /*mover*/) {
  for (std::uint64_t i = 0; i < from.count; ++i) write(to + i, load(from.first + i));
}

void FaultyMemory::hold(Seconds duration) {
  if (fault_.kind == Kind::retention && duration >= fault_.holds_for) force_victim();
}

std::vector<std::uint64_t> FaultyMemory::read(std::span<const std::uint64_t> addresses) {
  std::vector<std::uint64_t> values(addresses.size());
  std::ranges::transform(addresses, values.begin(), [&](std::uint64_t word) { return load(word); });
  return values;
}

}  // namespace gpuinfo::memtest
