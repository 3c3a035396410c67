#include "job/model/thinning.hpp"

#include <algorithm>
#include <unordered_map>

namespace gpuinfo::job::model {
namespace {

constexpr std::size_t most_stretches = 256;
constexpr std::size_t failures_at_each_end = 4;
constexpr std::size_t last_events_kept = 256;  // they show whether the job went on after a failure

std::size_t most_live_blocks(const std::deque<TraceEvent>& events) {
  std::size_t live = 0;
  std::size_t most = 1;
  for (const auto& event : events) {
    if (event.action == Action::allocate) most = std::max(most, ++live);
    if (event.action == Action::free) --live;
  }
  return most;
}

// For each stretch of time, the position of the event after which the most memory was live.
std::vector<std::size_t> peaks_of_stretches(const std::deque<TraceEvent>& events, std::size_t stretch_count) {
  struct Peak {
    std::uint64_t bytes = 0;
    std::size_t position = 0;
  };
  std::vector<Peak> peaks(stretch_count);
  const auto start = events.front().time;
  const auto duration = std::max(events.back().time - start, Seconds{1e-6});
  std::uint64_t bytes = 0;
  for (std::size_t position = 0; const auto& event : events) {
    if (event.action == Action::allocate) bytes += event.bytes;
    if (event.action == Action::free) bytes -= event.bytes;
    const auto stretch = static_cast<std::size_t>((event.time - start) / duration * static_cast<double>(stretch_count));
    if (auto& peak = peaks[std::min(stretch, stretch_count - 1)]; bytes > peak.bytes) peak = {bytes, position};
    ++position;
  }
  std::vector<std::size_t> positions(peaks.size());
  std::ranges::transform(peaks, positions.begin(), &Peak::position);
  return positions;
}

}  // namespace

void thin(DeviceRecording& device, std::size_t most_events) {
  auto& events = device.events;
  if (events.size() <= last_events_kept) return;
  auto moments = peaks_of_stretches(
      events, std::clamp<std::size_t>(most_events / 4 / most_live_blocks(events), 1, most_stretches));
  std::vector<bool> is_dropped(events.size());
  const auto failure_count =
      static_cast<std::size_t>(std::ranges::count(events, Action::out_of_memory, &TraceEvent::action));
  for (std::size_t position = 0, earlier_failures = 0; position < events.size(); ++position) {
    if (events[position].action != Action::out_of_memory) continue;
    is_dropped[position] = std::min(earlier_failures, failure_count - 1 - earlier_failures) >= failures_at_each_end;
    ++earlier_failures;
    if (is_dropped[position]) {
      ++device.omitted_failures;
    } else {
      moments.push_back(position);
    }
  }
  std::ranges::sort(moments);

  std::unordered_map<std::uint64_t, std::size_t> births;
  for (std::size_t position = 0; position < events.size() - last_events_kept; ++position) {
    const auto& event = events[position];
    if (event.action == Action::allocate) births.emplace(event.address, position);
    if (event.action != Action::free) continue;
    const auto birth = births.extract(event.address).mapped();
    const auto next_moment = std::ranges::lower_bound(moments, birth);
    if (next_moment == moments.end() || *next_moment >= position) is_dropped[birth] = is_dropped[position] = true;
  }
  std::size_t kept = 0;
  for (std::size_t position = 0; position < events.size(); ++position) {
    if (!is_dropped[position]) events[kept++] = events[position];
  }
  events.resize(kept);
}

}  // namespace gpuinfo::job::model
