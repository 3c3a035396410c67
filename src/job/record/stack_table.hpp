#pragma once

#include <span>
#include <unordered_map>

#include "job/model/pools.hpp"

namespace gpuinfo::job::record {

// The stacks of all the job's processes, each stored once, and found by the tracer's hashes.
class StackTable {
 public:
  struct Entry {
    model::StackId id = model::no_stack;
    std::optional<model::Pool> pool{};  // see pool_behind
  };

  // Beyond this, an allocation with a new stack is recorded without one.
  static constexpr std::size_t most_stacks = 100'000;

  // A job that keeps compiling code has ever new hashes for the same stacks. Returns true when there are so many that
  // the tracer has to describe its stacks anew; the older half is forgotten at the next such time.
  [[nodiscard]] bool add(std::uint64_t hash, std::string_view frames);

  [[nodiscard]] Entry find(std::uint64_t hash) const;
  [[nodiscard]] bool has_overflowed() const { return has_overflowed_; }

  // Gives each recording the frames and stacks that it uses, with their native frames named.
  void fill_in(std::span<model::Recording* const> recordings) const;

 private:
  Entry intern(std::string_view frames);

  model::Recording table_;
  std::unordered_map<std::size_t, std::uint32_t> frames_by_text_;  // these two by a hash of the text
  std::unordered_map<std::size_t, Entry> stacks_by_text_;
  std::unordered_map<std::uint64_t, Entry> by_hash_;
  std::unordered_map<std::uint64_t, Entry> by_older_hash_;
  bool has_overflowed_ = false;
};

}  // namespace gpuinfo::job::record
