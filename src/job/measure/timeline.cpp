#include "job/measure/timeline.hpp"

#include <algorithm>
#include <numeric>
#include <set>
#include <unordered_map>
#include <utility>

#include "core/cancellation.hpp"

namespace gpuinfo::job::measure {
namespace {

struct State {
  model::Moment moment = 0;
  double position = 0;
  std::uint64_t requested_bytes = 0;
  std::uint64_t reserved_bytes = 0;
};

// From each stretch, keeps the states with the most and the fewest requested bytes and the most reserved bytes, the
// first failure, and the last state.
class Stretches {
 public:
  Stretches(std::size_t count, std::map<model::Moment, State>& kept, const State& first)
      : count_{count}, kept_{&kept}, highest_{first}, lowest_{first}, most_reserved_{first}, last_{first} {}

  void add(const State& now, double share_done) {
    const auto stretch = std::min(static_cast<std::size_t>(share_done * static_cast<double>(count_)), count_ - 1);
    if (std::exchange(current_, stretch) != stretch) {
      finish();
      highest_ = lowest_ = most_reserved_ = now;
      has_failure_ = false;
    }
    if (now.requested_bytes > highest_.requested_bytes) highest_ = now;
    if (now.requested_bytes < lowest_.requested_bytes) lowest_ = now;
    if (now.reserved_bytes > most_reserved_.reserved_bytes) most_reserved_ = now;
    last_ = now;
  }

  // Marks the state added last as a failure. Returns whether that is the first failure in its stretch.
  bool add_failure() {
    if (std::exchange(has_failure_, true)) return false;
    kept_->emplace(last_.moment, last_);
    return true;
  }

  void finish() {
    for (const auto& state : {highest_, lowest_, most_reserved_, last_}) kept_->emplace(state.moment, state);
  }

 private:
  std::size_t count_;
  std::map<model::Moment, State>* kept_;
  std::size_t current_ = 0;
  State highest_;
  State lowest_;
  State most_reserved_;
  State last_;
  bool has_failure_ = false;
};

// For each of the moments, by how much each key's memory has changed since the one before.
using Changes = std::vector<std::unordered_map<std::uint32_t, std::uint64_t>>;

std::set<std::uint32_t> largest_keys(const Changes& changes, std::size_t most_keys) {
  struct Course {
    std::uint64_t now = 0;
    std::uint64_t most = 0;
  };
  std::map<std::uint32_t, Course> courses;
  for (const auto& at_moment : changes) {
    for (const auto& [key, change] : at_moment) {
      auto& [now, most] = courses[key];
      most = std::max(most, now += change);
    }
  }
  std::vector<std::pair<std::uint32_t, Course>> ranked{courses.begin(), courses.end()};
  std::ranges::stable_sort(ranked, std::greater{}, [](const auto& each) { return each.second.most; });
  std::set<std::uint32_t> keys;
  for (std::size_t i = 0; i < std::min(most_keys, ranked.size()); ++i) keys.insert(ranked[i].first);
  return keys;
}

}  // namespace

Timeline timeline_of(const model::DeviceRecording& device, const model::History& history,
                     const std::vector<std::uint64_t>& requested_by_moment, std::size_t stretch_count) {
  const auto& events = device.events;
  if (events.empty()) return {};
  const auto start = events.front().time;
  const auto duration = events.back().time - start;
  Timeline timeline{start > Seconds{} && duration > Seconds{}};
  auto reserved = history.reserved_at_start;
  State now{0, 0, requested_by_moment.front(), reserved.bytes()};
  std::map<model::Moment, State> kept{{0, now}};
  Stretches by_position{stretch_count, kept, now};
  Stretches by_event{stretch_count, kept, now};
  const auto end = timeline.is_in_time ? duration.count() : static_cast<double>(events.size());
  for (const auto& event : events) {
    cancellation_point(model::analysing);
    reserved.apply(event);
    const auto moment = now.moment + 1;
    // The clocks of two threads may disagree a little.
    const auto position = timeline.is_in_time ? std::clamp((event.time - start).count(), now.position, end) : moment;
    now = {moment, position, requested_by_moment[moment], reserved.bytes()};
    by_position.add(now, position / end);
    by_event.add(now, ratio(moment, events.size()));
    if (event.action == model::Action::out_of_memory && by_position.add_failure())
      timeline.failures.push_back(position);
  }
  by_position.finish();
  by_event.finish();
  for (const auto& [moment, state] : kept) {
    timeline.moments.push_back(moment);
    timeline.positions.push_back(state.position);
    timeline.requested_bytes.push_back(state.requested_bytes);
    timeline.reserved_bytes.push_back(state.reserved_bytes);
  }
  return timeline;
}

std::vector<Layer> layers_of(const model::History& history, const std::vector<model::Moment>& moments,
                             std::size_t most_keys,
                             const std::function<std::uint32_t(const model::Allocation&)>& key_of) {
  Changes changes(moments.size());
  for (const auto& allocation : history.allocations) {
    cancellation_point(model::analysing);
    const auto first = std::ranges::lower_bound(moments, allocation.born);
    if (first == moments.end() || !allocation.alive_at(*first)) continue;
    const auto key = key_of(allocation);
    changes[static_cast<std::size_t>(first - moments.begin())][key] += allocation.bytes;
    if (const auto end = std::lower_bound(first, moments.end(), allocation.died); end != moments.end())
      changes[static_cast<std::size_t>(end - moments.begin())][key] -= allocation.bytes;
  }

  std::vector<Layer> layers;
  for (const auto key : largest_keys(changes, most_keys))
    layers.push_back({key, std::vector<std::uint64_t>(moments.size())});
  layers.push_back({std::nullopt, std::vector<std::uint64_t>(moments.size())});
  for (std::size_t i = 0; i < moments.size(); ++i) {
    for (const auto& [key, change] : changes[i])
      std::ranges::find(layers.begin(), layers.end() - 1, std::optional{key}, &Layer::key)->bytes[i] += change;
  }
  for (auto& layer : layers) std::partial_sum(layer.bytes.begin(), layer.bytes.end(), layer.bytes.begin());
  std::erase_if(layers, [](const Layer& layer) { return std::ranges::all_of(layer.bytes, std::logical_not{}); });
  return layers;
}

}  // namespace gpuinfo::job::measure
