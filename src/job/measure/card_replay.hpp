#pragma once

#include <functional>
#include <span>

#include "job/measure/allocator_model.hpp"
#include "job/model/run_recording.hpp"

namespace gpuinfo::job::measure {

// All that a job asked of one GPU, in a form that can be replayed on a card of any size.
class CardReplay {
 public:
  // How the allocator's model did against the recorded addresses and segments.
  enum class Agreement : std::uint8_t {
    differs,
    as_far_as_checked,  // the history is thinned, and only its start could be checked
    whole,
  };

  // `last_request` is one that ended the job. The pool gives all its memory back at `end`. `card_bytes` is the size
  // that it saw.
  Agreement add_pool(const model::DeviceRecording& pool, const model::TraceEvent* last_request, Seconds end,
                     AllocatorKind kind, std::optional<std::uint64_t> card_bytes = {});

  // Blocks that no cache stands in front of.
  void add_plain_blocks(const model::DeviceRecording& device, const model::TraceEvent* last_request,
                        const std::function<bool(model::StackId)>& counts);
  void add_contexts(std::span<const model::ContextLevel> levels);
  // The steps that have been added fall into the order of their times.
  void finish();

  [[nodiscard]] bool has(AllocatorKind kind) const;

  // The most that was asked for at once. No allocator could do with less.
  [[nodiscard]] std::uint64_t peak_demand_bytes() const;

  enum class Segments : std::uint8_t { as_recorded, expandable };

  // What is held at most if no cache is ever emptied for want of room.
  [[nodiscard]] std::uint64_t peak_without_limit_bytes(Segments segments) const;

  // The smallest card on which the replay gets through, also with `margin_bytes` less or more. A larger card does not
  // always do: a cache that is emptied later has had more of its segments pinned by small blocks.
  [[nodiscard]] std::uint64_t smallest_card_bytes(Segments segments, std::uint64_t margin_bytes) const;

 private:
  enum class Action : std::uint8_t { allocate, free, empty_cache, end_pool, take, give_back };

  struct Step {
    Seconds time;
    Action action;
    std::uint32_t pool = 0;
    std::uint32_t slot = 0;
    std::uint64_t bytes = 0;
    std::uint64_t stream = 0;
    std::uint64_t address = 0;
  };

  struct Outcome {
    bool fits = true;
    std::uint64_t peak_bytes = 0;
    std::size_t step_count = 0;
  };

  class PoolReader;

  [[nodiscard]] Outcome replay(std::uint64_t card_bytes, Segments segments) const;

  std::vector<Step> steps_;
  std::vector<AllocatorKind> pools_;
  std::uint32_t slot_count_ = 0;
};

}  // namespace gpuinfo::job::measure
