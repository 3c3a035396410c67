#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/input_file.hpp"

// Reads the data of a Python pickle, protocols 2 to 5. It has no way to import or call anything, and never recurses.
namespace gpuinfo::job::formats::pickle {

inline constexpr unsigned max_nesting = 200;

// Tuples and sets are lists here, bytes are text, and booleans are numbers. `other` is None, a float or a huge integer.
enum class Kind : std::uint8_t { other, small_integer, integer, text, list, dictionary };

// Four bytes, since a snapshot is mostly references to the same few keys and frames.
class Object {
 public:
  static constexpr unsigned index_bits = 29;

  Object() = default;
  Object(Kind kind, std::size_t index)
      : bits_{(static_cast<std::uint32_t>(kind) << index_bits) | static_cast<std::uint32_t>(index)} {}

  [[nodiscard]] Kind kind() const { return static_cast<Kind>(bits_ >> index_bits); }
  [[nodiscard]] std::uint32_t index() const { return bits_ & ((1U << index_bits) - 1); }
  [[nodiscard]] bool is_container() const { return kind() == Kind::list || kind() == Kind::dictionary; }

 private:
  std::uint32_t bits_ = 0;
};
static_assert(sizeof(Object) == 4);

class Document {
 public:
  // Throws UsageError.
  explicit Document(InputFile& file);

  [[nodiscard]] Object root() const { return root_; }

  // Each accessor returns an empty result for an object of another kind. A dictionary's items alternate between keys
  // and values.
  [[nodiscard]] std::span<const Object> items(Object object, Kind kind) const {
    if (object.kind() != kind) return {};
    const auto& container = containers_[object.index()];
    return {container.items, container.size};
  }
  [[nodiscard]] std::string_view text(Object object) const {
    return object.kind() == Kind::text ? texts_[object.index()] : std::string_view{};
  }
  [[nodiscard]] std::optional<std::uint64_t> integer(Object object) const {
    if (object.kind() == Kind::small_integer) return object.index();
    return object.kind() == Kind::integer ? std::optional{integers_[object.index()]} : std::nullopt;
  }

  [[nodiscard]] std::size_t container_count() const { return containers_.size(); }
  [[nodiscard]] std::uint64_t item_count() const { return item_count_; }

 private:
  friend class Machine;

  struct Container {
    Object* items = nullptr;
    std::uint32_t size = 0;
    std::uint8_t depth = 1;
    bool roomy = false;  // its capacity is its size rounded up to a power of two, and not just its size
  };

  // Deques and fixed chunks, because a growing vector would for a moment need three times its size.
  std::deque<Container> containers_;
  std::deque<std::uint64_t> integers_;
  std::deque<std::string> texts_;
  std::vector<std::vector<Object>> chunks_;
  std::uint64_t item_count_ = 0;
  Object root_;
};

}  // namespace gpuinfo::job::formats::pickle
