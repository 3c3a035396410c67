#pragma once

#include <deque>
#include <functional>

#include "job/model/recording.hpp"

namespace gpuinfo::job::model {

// An event's position in a whole run, which may have more events than a Moment can count.
using Tick = std::uint64_t;
inline constexpr Tick no_tick = ~Tick{0};

struct Lifetime {
  enum class Kind : std::uint8_t { block, segment, mapped_segment };

  std::uint64_t address = 0;
  std::uint64_t bytes = 0;
  std::uint64_t stream = 0;
  StackId stack = no_stack;
  Kind kind = Kind::block;
  Tick born = 0;
  Tick died = no_tick;
  Seconds birth_time{};
  Seconds death_time{};
  EventMarks marks{};
};

struct TickRange {
  Tick first = 0;
  Tick last = 0;
};

// The blocks and segments that have been freed. It keeps the latest, and of the older ones those that were live in a
// key range. So those ranges stay exact, with all their owners. Other moments may be understated, but never overstated.
class PastLifetimes {
 public:
  // Gives the key ranges, sorted and apart. A higher coarseness asks for fewer of them.
  using KeyRanges = std::function<std::vector<TickRange>(unsigned coarseness)>;

  // In the order of their deaths.
  void add(const Lifetime& lifetime) { latest_.push_back(lifetime); }

  [[nodiscard]] bool is_overfull(std::size_t most_latest) const {
    return latest_.size() > most_latest + (most_latest / 8);
  }

  // A range may be added later only if it lies among the latest.
  void thin(std::size_t most_latest, const KeyRanges& key_ranges);

  // The ranges in which nothing is missing. The last has no end.
  [[nodiscard]] std::vector<TickRange> whole_ranges(const KeyRanges& key_ranges) const;

  [[nodiscard]] const std::deque<Lifetime>& older() const { return older_; }
  [[nodiscard]] const std::deque<Lifetime>& latest() const { return latest_; }

 private:
  std::deque<Lifetime> latest_;
  std::deque<Lifetime> older_;
  std::size_t older_after_review_ = 0;
  unsigned coarseness_ = 0;
  Tick thinned_until_ = 0;
};

// Sorts the ranges, and joins those that touch.
std::vector<TickRange> joined(std::vector<TickRange> ranges);

}  // namespace gpuinfo::job::model
