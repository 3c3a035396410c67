#include "job/model/thinning.hpp"

#include <random>

#include "job/diagnose/analysis.hpp"
#include "support/catch.hpp"

namespace gpuinfo::job::model {
namespace {

Recording random_tracer_events(std::uint32_t seed) {
  std::mt19937 random{seed};
  Recording recording{.source = Source::driver};
  for (std::uint32_t site = 0; site < 8; ++site) {
    recording.frames.push_back({"job.cu", site + 1, "main", "job"});
    recording.stacks.push_back({site});
  }
  std::vector<TraceEvent> live;
  for (std::uint64_t id = 1; id < 20'000; ++id) {
    TraceEvent event{id, 1 + (random() % 100'000), 0, static_cast<StackId>(1 + (random() % 8))};
    if (random() % 500 == 0) {
      event.action = Action::out_of_memory;
    } else if (random() % 40 < live.size()) {
      std::swap(live[random() % live.size()], live.back());
      event = live.back();
      event.action = Action::free;
      live.pop_back();
    } else {
      live.push_back(event);
    }
    event.time = Seconds{static_cast<double>(id)};
    recording.devices[0].events.push_back(event);
  }
  return recording;
}

auto facts_of(Recording recording) {
  const diagnose::Profile profile{std::move(recording)};
  const auto analysis = diagnose::analyze(profile, 0);
  std::vector<std::uint64_t> facts{*analysis.peak_requested_bytes, analysis.at_end.requested_bytes,
                                   analysis.out_of_memory_count, analysis.out_of_memory.front().live_bytes,
                                   analysis.out_of_memory.back().live_bytes};
  for (const auto& use : analysis.sites) facts.insert(facts.end(), {use.site, use.bytes_at_peak, use.bytes_at_end});
  return facts;
}

}  // namespace

TEST_CASE("thinning keeps the peak, the failures and the end, with their owners", "[thinning]") {
  for (std::uint32_t seed = 1; seed <= 10; ++seed) {
    auto recording = random_tracer_events(seed);
    thin(recording.devices[0], 4000);
    thin(recording.devices[0], 2000);
    CHECK(recording.devices[0].events.size() < 2000);
    CHECK(facts_of(recording) == facts_of(random_tracer_events(seed)));
  }
}

TEST_CASE("a timeline of any resolution has the exact peak, and its layers add up", "[thinning]") {
  for (std::uint32_t seed = 1; seed <= 5; ++seed) {
    const diagnose::Profile profile{random_tracer_events(seed)};
    const std::size_t stretch_count = seed * seed;
    const auto analysis = diagnose::analyze(profile, 0, {}, {}, {stretch_count, 100});
    const auto& requested = analysis.timeline.requested_bytes;
    CHECK(requested.size() <= 10 * stretch_count);
    CHECK(std::ranges::max(requested) == *analysis.peak_requested_bytes);
    std::vector<std::uint64_t> sums(requested.size());
    for (const auto& layer : analysis.composition.by_site)
      std::ranges::transform(sums, layer.bytes, sums.begin(), std::plus{});
    CHECK(sums == requested);
  }
}

}  // namespace gpuinfo::job::model
