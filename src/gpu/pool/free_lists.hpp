#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <span>

#include "gpu/pool/block.hpp"

namespace gpuinfo::pool {

// One lane's free blocks by size class, 64 classes to each power of two, with two levels of bitmaps over them
// (two-level segregated fit). Inserting, removing and finding a near-best fit take constant time.
class FreeLists {
 public:
  [[nodiscard]] bool empty() const { return occupied_rows_ == 0; }

  void insert(std::span<Block> blocks, BlockId id) {
    const auto size_class = class_of(blocks[id].size());
    const BlockId head = heads_[size_class];
    blocks[id].next = head;
    blocks[id].previous_or_slack = no_block;
    blocks[head].previous_or_slack = id;
    heads_[size_class] = id;
    occupied_[size_class / columns] |= bit(size_class % columns);
    occupied_rows_ |= bit(size_class / columns);
  }

  void remove(std::span<Block> blocks, BlockId id) {
    const BlockId next = blocks[id].next;
    const BlockId previous = blocks[id].previous_or_slack;
    blocks[next].previous_or_slack = previous;
    if (previous != no_block) {
      blocks[previous].next = next;
      return;
    }
    const auto size_class = class_of(blocks[id].size());
    heads_[size_class] = next;
    auto& row = occupied_[size_class / columns];
    row &= ~(std::uint64_t{next == no_block ? 1U : 0U} << (size_class % columns));
    occupied_rows_ &= ~(std::uint64_t{row == 0 ? 1U : 0U} << (size_class / columns));
  }

  // Blocks of the request's own class may be too small, so only so many of them are tried.
  [[nodiscard]] BlockId find(std::span<const Block> blocks, Units size, int tries) const {
    const auto size_class = class_of(size);
    for (BlockId id = heads_[size_class]; id != no_block; id = blocks[id].next) {
      if (blocks[id].size() >= size) return id;
      if (--tries == 0) break;
    }
    auto row = size_class / columns;
    auto larger = occupied_[row] & (~std::uint64_t{1} << (size_class % columns));
    if (larger == 0) {
      const auto rows_above = occupied_rows_ & (~std::uint64_t{1} << row);
      if (rows_above == 0) return no_block;
      row = lowest_bit(rows_above);
      larger = occupied_[row];
    }
    return heads_[(row * columns) + lowest_bit(larger)];
  }

  [[nodiscard]] Units largest(std::span<const Block> blocks) const {
    if (empty()) return 0;
    const auto row = highest_bit(occupied_rows_);
    Units size = 0;
    for (BlockId id = heads_[(row * columns) + highest_bit(occupied_[row])]; id != no_block; id = blocks[id].next) {
      size = std::max(size, blocks[id].size());
    }
    return size;
  }

  template <class Visit>
  void for_each(std::span<const Block> blocks, const Visit& visit) const {
    for (std::size_t row = 0; row < rows; ++row) {
      for (auto left = occupied_[row]; left != 0; left &= left - 1) {
        for (BlockId id = heads_[(row * columns) + lowest_bit(left)]; id != no_block; id = blocks[id].next) visit(id);
      }
    }
  }

 private:
  static constexpr std::size_t column_bits = 6;
  static constexpr std::size_t columns = 1U << column_bits;
  static constexpr std::size_t rows = std::bit_width(max_block_units) - column_bits + 1;

  static std::uint64_t bit(std::size_t position) { return std::uint64_t{1} << position; }
  static std::size_t lowest_bit(std::uint64_t bits) { return static_cast<std::size_t>(std::countr_zero(bits)); }
  static std::size_t highest_bit(std::uint64_t bits) { return 63 - static_cast<std::size_t>(std::countl_zero(bits)); }

  // Like a floating-point number: an exponent, then the six bits after the leading one.
  static std::size_t class_of(Units size) {
    const auto shift = highest_bit(size | columns) - column_bits;
    return (shift * columns) + (size >> shift);
  }

  std::uint64_t occupied_rows_ = 0;
  std::array<std::uint64_t, rows> occupied_{};
  std::array<BlockId, rows * columns> heads_{};
};

}  // namespace gpuinfo::pool
