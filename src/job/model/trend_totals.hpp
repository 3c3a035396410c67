#pragma once

#include <unordered_map>

#include "job/model/recording.hpp"

namespace gpuinfo::job::model {

// Whenever a run has this many stretches, they are merged in pairs.
inline constexpr std::size_t most_stretches = 128;

// Allocators hand out multiples of this, so a leak of scalars is 128 times what was asked for.
inline std::uint64_t occupied_bytes(std::uint64_t requested_bytes) {
  return round_up(requested_bytes, 512);
}

// Merges values of neighbouring stretches.
template <class T>
void merge_pairs(std::vector<T>& values, const auto& merge) {
  for (std::size_t i = 0; i < values.size() / 2; ++i) values[i] = merge(values[2 * i], values[(2 * i) + 1]);
  values.resize(values.size() / 2);
}

// Folds allocations and frees into Trends.
class TrendTotals {
 public:
  // What one stack holds. It stays where it is, so a block can point to it.
  class Holding {
   public:
    void add(std::uint64_t bytes) { bytes_ += occupied_bytes(bytes); }
    void remove(std::uint64_t bytes) {
      bytes_ -= occupied_bytes(bytes);
      floor_ = std::min(floor_, bytes_);
    }

   private:
    friend class TrendTotals;

    std::uint64_t bytes_ = 0;
    std::uint64_t floor_ = 0;
    std::vector<std::uint64_t> floors_;  // empty while all were zero
  };

  enum class Stretch : std::uint8_t { goes_on, ended, ended_and_merged };

  Holding& holding_of(StackId stack) { return holdings_[stack]; }

  // Call this after each allocation.
  Stretch count_allocation(Seconds time) {
    return ++in_stretch_ < stretch_length_ ? Stretch::goes_on : end_stretch(time);
  }

  // Only the stretches that have ended, so the frees of a job's teardown do not show.
  [[nodiscard]] Trends read() const;

 private:
  Stretch end_stretch(Seconds time);

  std::unordered_map<StackId, Holding> holdings_;
  std::vector<Seconds> ends_;
  std::uint64_t stretch_length_ = 1;
  std::uint64_t in_stretch_ = 0;
};

}  // namespace gpuinfo::job::model
