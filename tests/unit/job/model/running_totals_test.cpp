#include "job/model/running_totals.hpp"

#include <algorithm>
#include <random>

#include "job/model/history.hpp"
#include "support/catch.hpp"

namespace gpuinfo::job::model {
namespace {

using Owners = std::map<StackId, std::uint64_t>;

// What a history says at its highest moment, at each failure, and at its end.
struct KeyMoments {
  std::uint64_t peak_bytes = 0;
  Owners at_peak;
  std::map<std::uint64_t, Owners> at_failures;  // by the request, which is unique
  Owners at_end;
  std::uint64_t peak_reserved_bytes = 0;

  void add(const TraceEvent& event) {
    if (event.action == Action::out_of_memory) at_failures[event.bytes] = at_end;
    reserved_.apply(event);
    peak_reserved_bytes = std::max(peak_reserved_bytes, reserved_.bytes());
    if (event.action == Action::allocate) {
      stacks_[event.address] = event.stack;
      at_end[event.stack] += event.bytes;
      live_bytes_ += event.bytes;
    }
    if (event.action == Action::free) {
      const auto stack = stacks_.at(event.address);
      at_end[stack] -= event.bytes;
      if (at_end[stack] == 0) at_end.erase(stack);
      live_bytes_ -= event.bytes;
    }
    if (live_bytes_ <= peak_bytes) return;
    peak_bytes = live_bytes_;
    at_peak = at_end;
  }

 private:
  std::map<std::uint64_t, StackId> stacks_;
  std::uint64_t live_bytes_ = 0;
  Reservations reserved_;
};

void apply(const TraceEvent& event, RunningTotals& totals) {
  if (event.action == Action::out_of_memory) totals.refuse(event);
  if (event.action == Action::add_segment)
    totals.add_segment(event.address, event.bytes, Lifetime::Kind::segment, event.time);
  if (event.action == Action::remove_segment) totals.remove_segment(event.address, event.time);
  if (event.action == Action::allocate) totals.allocate({event.address, event.bytes, 0, event.stack}, event.time);
  if (event.action == Action::free) totals.free(event.address, event.time);
}

// Addresses are reused, as a pool's are. The first 8 slots are segments.
KeyMoments run_randomly(RunningTotals& totals, std::uint64_t seed) {
  std::mt19937_64 random{seed};
  constexpr std::array segment_actions{Action::add_segment, Action::remove_segment};
  constexpr std::array block_actions{Action::allocate, Action::free};
  KeyMoments truth;
  std::vector<std::uint64_t> sizes(108);
  for (std::uint64_t step = 1; step <= 20'000; ++step) {
    const auto slot = random() % sizes.size();
    const bool is_free = sizes[slot] == 0;
    TraceEvent event{slot << 32U,
                     is_free ? 1 + (random() % 10'000) : sizes[slot],
                     0,
                     static_cast<StackId>(random() % 9),
                     Action::out_of_memory,
                     Seconds{static_cast<double>(step)}};
    if (random() % 500 == 0) {
      event.bytes = step + (step % 7 * MiB);
    } else {
      event.action = slot < 8 ? segment_actions.at(is_free ? 0 : 1) : block_actions.at(is_free ? 0 : 1);
      sizes[slot] = is_free ? event.bytes : 0;
    }
    apply(event, totals);
    truth.add(event);
    if (step == 9000) totals.keep_at_most(400);
  }
  return truth;
}

}  // namespace

TEST_CASE("the peaks, the kept failures and the end are exact in a bounded history", "[totals]") {
  for (std::uint64_t seed = 1; seed <= 8; ++seed) {
    INFO("seed " << seed);
    RunningTotals totals;
    totals.keep_at_most(1000);
    const auto truth = run_randomly(totals, seed);
    const auto device = totals.read();
    KeyMoments read;
    for (const auto& event : device.events) read.add(event);

    CHECK(device.events.size() < 8000);
    CHECK(std::ranges::is_sorted(device.events, {}, &TraceEvent::time));
    CHECK(read.peak_bytes == truth.peak_bytes);
    CHECK(read.at_peak == truth.at_peak);
    CHECK(read.at_end == truth.at_end);
    CHECK(read.peak_reserved_bytes == truth.peak_reserved_bytes);
    CHECK(read.at_failures.size() + device.omitted_failures == truth.at_failures.size());
    CHECK(read.at_failures.rbegin()->first / MiB == truth.at_failures.rbegin()->first / MiB);
    for (const auto& [request, owners] : read.at_failures) CHECK(owners == truth.at_failures.at(request));

    // Each event had a second of its own, so an omission shows as a jump.
    const auto end = static_cast<Moment>(device.events.size());
    const auto start = whole_since(device, end);
    CHECK(end - start >= 400);
    CHECK((device.events.back().time - device.events[start].time).count() <=
          static_cast<double>(end - start + device.omitted_failures));
  }
}

TEST_CASE("the refusal with the highest demand is kept among any number", "[totals]") {
  RunningTotals totals;
  for (std::uint64_t count = 0; count < 1000; ++count)
    totals.refuse({.bytes = count == 500 ? GiB : MiB, .action = Action::out_of_memory});
  CHECK(std::ranges::max(totals.read().events, {}, &TraceEvent::bytes).bytes == GiB);
}

TEST_CASE("a trend has what a stack keeps, and not what it frees again", "[totals]") {
  RunningTotals totals;
  for (std::uint64_t step = 0; step < 512; ++step) {
    totals.allocate({1, GiB, 0, 1}, {});
    totals.allocate({2 + step, 4, 0, 2}, {});
    totals.free(1, {});
  }
  const auto trends = totals.trends();
  REQUIRE(trends.floors.size() == 1);
  REQUIRE(trends.ends.size() == 64);
  CHECK(trends.floors.at(2).back() == 63 * 8 * 512);
}

}  // namespace gpuinfo::job::model
