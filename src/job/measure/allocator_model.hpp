#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "core/units.hpp"

namespace gpuinfo::job::measure {

inline constexpr std::uint64_t boundless_bytes = std::uint64_t{1} << 62U;

enum class AllocatorKind : std::uint8_t { pytorch, pytorch_expandable, cupy };

// What PyTorch's allocator asks of the driver when its cache cannot serve the request.
std::uint64_t segment_bytes_for(std::uint64_t request);

// A caching allocator with its default settings: best fit within each stream, splitting and merging of blocks, and a
// cache that it empties only when the driver refuses it. Given the same requests, it picks the real one's addresses.
class AllocatorModel {
 public:
  using BlockId = std::uint32_t;

  // An expandable segment has addresses for an eighth more than the card, which only a job that spills uses up.
  explicit AllocatorModel(AllocatorKind kind, std::uint64_t card_bytes = boundless_bytes / 64)
      : kind_{kind}, range_bytes_{card_bytes + (card_bytes / 8)} {}

  // Nothing if it would then reserve more than `limit_bytes`, even with an empty cache. A new segment begins at
  // `address`, which only decides between blocks of the same size, and so may overlap another.
  std::optional<BlockId> allocate(std::uint64_t bytes, std::uint64_t stream, std::uint64_t address,
                                  std::uint64_t limit_bytes);
  void free(BlockId id);
  void empty_cache();

  [[nodiscard]] std::uint64_t reserved_bytes() const { return reserved_bytes_; }
  [[nodiscard]] std::uint64_t address_of(BlockId id) const { return blocks_[id].address; }

 private:
  static constexpr BlockId no_block = ~BlockId{0};

  enum class State : std::uint8_t { used, idle, unmapped };

  struct Key {
    std::uint64_t bytes;  // 0 for an unmapped block, since those are searched by address
    std::uint64_t address;
    BlockId id;

    auto operator<=>(const Key&) const = default;
  };

  // The blocks of one stream, for small requests or for large ones.
  struct Arena {
    bool is_small = false;
    std::set<Key> idle{};
    std::set<Key> unmapped{};
  };

  struct Block {
    Arena* arena = nullptr;
    std::uint64_t segment_address = 0;
    std::uint64_t address = 0;
    std::uint64_t bytes = 0;
    State state = State::used;
    BlockId previous = no_block;  // in its segment
    BlockId next = no_block;
  };

  [[nodiscard]] bool is(BlockId id, State state) const { return id != no_block && blocks_[id].state == state; }
  [[nodiscard]] BlockId best_fit(const Arena& arena, std::uint64_t bytes) const;
  BlockId grow(Arena& arena, std::uint64_t bytes, std::uint64_t address, std::uint64_t limit_bytes);
  BlockId find_range_to_map(Arena& arena, std::uint64_t bytes, std::uint64_t address);
  BlockId map_pages(BlockId start, std::uint64_t bytes, std::uint64_t limit_bytes);
  void unmap_pages(BlockId id);

  // An idle or unmapped block is listed in its arena. These take one that is not, and `list` merges it.
  BlockId add(const Block& block);
  BlockId split_off(BlockId id, std::uint64_t kept_bytes);
  BlockId list(BlockId id, State state);
  void unlist(BlockId id);

  AllocatorKind kind_;
  std::uint64_t range_bytes_;
  std::map<std::pair<std::uint64_t, bool>, Arena> arenas_;
  std::vector<Block> blocks_;
  std::vector<BlockId> vacant_;
  std::uint64_t reserved_bytes_ = 0;
};

}  // namespace gpuinfo::job::measure
