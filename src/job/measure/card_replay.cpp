#include "job/measure/card_replay.hpp"

#include <algorithm>
#include <unordered_map>

#include "core/cancellation.hpp"
#include "job/model/history.hpp"

namespace gpuinfo::job::measure {
namespace {

// Cards are tried in steps of this share. The step doubles whenever so many events have been replayed, which keeps a
// live report of a long run within its two seconds.
constexpr std::uint64_t finest_steps_per_card = 200;
constexpr std::size_t events_until_coarser = 1'000'000;

}  // namespace

// Turns a pool's events into steps, and meanwhile follows them with the model.
class CardReplay::PoolReader {
 public:
  PoolReader(CardReplay& replay, AllocatorKind kind, std::optional<std::uint64_t> card_bytes)
      : replay_{replay},
        pool_{static_cast<std::uint32_t>(replay.pools_.size())},
        kind_{kind},
        model_{card_bytes ? AllocatorModel{kind, *card_bytes} : AllocatorModel{kind}} {
    replay.pools_.push_back(kind);
  }

  void take(const model::TraceEvent& event) {
    using enum model::Action;
    if (event.action == allocate && !is_private(event.address)) take_allocation(event);
    if (event.action == free) take_free(event);
    if (event.action == add_segment || event.action == map) take_new_segment(event);
    if (event.action == remove_segment || event.action == unmap) take_release(event);
  }

  void add_request(const model::TraceEvent& event) {
    add({event.time, Action::allocate, pool_, replay_.slot_count_++, std::min(event.bytes, model::largest_size_bytes),
         event.stream, event.action == model::Action::allocate ? event.address : 0});
  }

  void end(Seconds time) {
    add({.time = time, .action = Action::end_pool, .pool = pool_});
    add({.time = time, .action = Action::give_back, .bytes = private_.bytes()});
  }

  void stop_checking() { is_checking_ = false; }
  [[nodiscard]] bool agrees() const { return agrees_; }

 private:
  struct Live {
    std::uint32_t slot;
    std::uint64_t bytes;
    AllocatorModel::BlockId block = 0;
  };

  void add(const Step& step) { replay_.steps_.push_back(step); }
  [[nodiscard]] bool is_checked() const { return is_checking_ && agrees_; }

  [[nodiscard]] bool is_private(std::uint64_t address) const {
    const auto after = private_.ranges().upper_bound(address);
    return after != private_.ranges().begin() && std::prev(after)->second.end > address;
  }

  void take_allocation(const model::TraceEvent& event) {
    if (event.bytes == 0) return;
    auto& live = live_[event.address] = {replay_.slot_count_, event.bytes};
    add_request(event);
    if (!is_checked()) return;
    live.block = model_.allocate(event.bytes, event.stream, event.address, boundless_bytes).value_or(0);
    // Among blocks of the same size, CuPy's choice follows no rule.
    agrees_ = model_.reserved_bytes() == reserved_bytes_ &&
              (kind_ == AllocatorKind::cupy || model_.address_of(live.block) == event.address);
  }

  void take_free(const model::TraceEvent& event) {
    const auto freed = live_.extract(event.address);
    if (!freed) return;
    add({event.time, Action::free, pool_, freed.mapped().slot, freed.mapped().bytes});
    if (is_checked()) model_.free(freed.mapped().block);
  }

  // A CUDA graph's segments are never lent out or given back for want of room, so they count as plain blocks.
  void take_new_segment(const model::TraceEvent& event) {
    if (!event.marks.is_private) {
      reserved_bytes_ += event.bytes;
      return;
    }
    private_.add(event.address, event.bytes, false);
    add({.time = event.time, .action = Action::take, .bytes = event.bytes});
  }

  void take_release(const model::TraceEvent& event) {
    if (is_private(event.address)) {
      const auto before = private_.bytes();
      private_.remove(event.address, event.bytes);
      add({.time = event.time, .action = Action::give_back, .bytes = before - private_.bytes()});
      return;
    }
    reserved_bytes_ -= event.bytes;
    if (is_checked() && model_.reserved_bytes() > reserved_bytes_) model_.empty_cache();
    const bool repeats = !replay_.steps_.empty() && replay_.steps_.back().action == Action::empty_cache;
    // On another card the evictions would come at other moments, but the job's own calls at the same.
    if (!event.marks.is_evicted && !repeats) add({.time = event.time, .action = Action::empty_cache, .pool = pool_});
  }

  CardReplay& replay_;
  std::uint32_t pool_;
  AllocatorKind kind_;
  AllocatorModel model_;
  std::unordered_map<std::uint64_t, Live> live_;
  model::Reservations private_;
  std::uint64_t reserved_bytes_ = 0;
  bool is_checking_ = true;
  bool agrees_ = true;
};

CardReplay::Agreement CardReplay::add_pool(const model::DeviceRecording& pool, const model::TraceEvent* last_request,
                                           Seconds end, AllocatorKind kind, std::optional<std::uint64_t> card_bytes) {
  PoolReader reader{*this, kind, card_bytes};
  for (model::Moment moment = 0; const auto& event : pool.events) {
    cancellation_point(model::analysing);
    if (!pool.thinned.empty() && moment++ == pool.thinned.front().from) reader.stop_checking();
    reader.take(event);
    if (&event == last_request) reader.add_request(event);
  }
  reader.end(end);
  if (!reader.agrees()) return Agreement::differs;
  return pool.thinned.empty() ? Agreement::whole : Agreement::as_far_as_checked;
}

void CardReplay::add_plain_blocks(const model::DeviceRecording& device, const model::TraceEvent* last_request,
                                  const std::function<bool(model::StackId)>& counts) {
  std::unordered_map<std::uint64_t, std::uint64_t> live;
  for (const auto& event : device.events) {
    cancellation_point(model::analysing);
    if (event.action == model::Action::allocate && counts(event.stack)) {
      live[event.address] = event.bytes;
      steps_.push_back({.time = event.time, .action = Action::take, .bytes = event.bytes});
    } else if (&event == last_request) {
      for (const auto action : {Action::take, Action::give_back})
        steps_.push_back(
            {.time = event.time, .action = action, .bytes = std::min(event.bytes, model::largest_size_bytes)});
    } else if (event.action == model::Action::free && live.contains(event.address)) {
      steps_.push_back(
          {.time = event.time, .action = Action::give_back, .bytes = live.extract(event.address).mapped()});
    }
  }
}

void CardReplay::add_contexts(std::span<const model::ContextLevel> levels) {
  for (std::uint64_t before = 0; const auto& [time, bytes] : levels) {
    steps_.push_back({.time = time,
                      .action = bytes > before ? Action::take : Action::give_back,
                      .bytes = std::max(bytes, before) - std::min(bytes, before)});
    before = bytes;
  }
}

void CardReplay::finish() {
  std::ranges::stable_sort(steps_, {}, &Step::time);
}

bool CardReplay::has(AllocatorKind kind) const {
  return std::ranges::count(pools_, kind) > 0;
}

std::uint64_t CardReplay::peak_demand_bytes() const {
  std::vector<std::uint64_t> in_pools(pools_.size());
  std::uint64_t held = 0;
  std::uint64_t peak = 0;
  for (const auto& step : steps_) {
    if (step.action == Action::allocate) in_pools[step.pool] += step.bytes;
    if (step.action == Action::free) in_pools[step.pool] -= step.bytes;
    if (step.action == Action::allocate || step.action == Action::take) held += step.bytes;
    if (step.action == Action::free || step.action == Action::give_back) held -= step.bytes;
    if (step.action == Action::end_pool) held -= in_pools[step.pool];
    peak = std::max(peak, held);
  }
  return peak;
}

CardReplay::Outcome CardReplay::replay(std::uint64_t card_bytes, Segments segments) const {
  std::vector<AllocatorModel> models;
  models.reserve(pools_.size());
  for (const auto kind : pools_) {
    const bool expands = kind == AllocatorKind::pytorch && segments == Segments::expandable;
    models.emplace_back(expands ? AllocatorKind::pytorch_expandable : kind);
  }
  std::vector<AllocatorModel::BlockId> slots(slot_count_);
  std::uint64_t held = 0;
  Outcome outcome;
  for (auto step = steps_.begin(); step != steps_.end() && outcome.fits; ++step, ++outcome.step_count) {
    cancellation_point(model::analysing);
    if (step->action == Action::take || step->action == Action::give_back) {
      held = step->action == Action::take ? held + step->bytes : held - step->bytes;
    } else {
      auto& pool = models[step->pool];
      held -= pool.reserved_bytes();
      if (step->action == Action::free) pool.free(slots[step->slot]);
      if (step->action == Action::empty_cache) pool.empty_cache();
      if (step->action == Action::allocate) {
        const auto block = pool.allocate(step->bytes, step->stream, step->address, card_bytes - held);
        outcome.fits = block.has_value();
        slots[step->slot] = block.value_or(0);
      }
      if (step->action != Action::end_pool) held += pool.reserved_bytes();
    }
    // A pool empties its cache only for its own requests, and not for another process's or for a kernel's code.
    outcome.fits = outcome.fits && held <= card_bytes;
    outcome.peak_bytes = std::max(outcome.peak_bytes, held);
  }
  return outcome;
}

std::uint64_t CardReplay::peak_without_limit_bytes(Segments segments) const {
  return replay(boundless_bytes, segments).peak_bytes;
}

std::uint64_t CardReplay::smallest_card_bytes(Segments segments, std::uint64_t margin_bytes) const {
  const auto unlimited_bytes = peak_without_limit_bytes(segments);
  std::size_t work = 0;
  const auto fits = [&](std::uint64_t card_bytes) {
    if (card_bytes >= unlimited_bytes) return true;
    const auto outcome = replay(card_bytes, segments);
    work += outcome.step_count;
    return outcome.fits;
  };
  auto card = peak_demand_bytes();
  while (!fits(card) || (margin_bytes > 0 && (!fits(card + margin_bytes) || !fits(card + (2 * margin_bytes))))) {
    const auto coarseness = std::min<std::size_t>(work / events_until_coarser, 8);
    card += divide_up(card << coarseness, finest_steps_per_card);
  }
  return std::min(card, unlimited_bytes) + margin_bytes;
}

}  // namespace gpuinfo::job::measure
