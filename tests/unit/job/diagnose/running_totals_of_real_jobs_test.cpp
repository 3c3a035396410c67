// PyTorch's own histories of real jobs, folded into running totals as if `run` had watched them.

#include <filesystem>

#include "job/diagnose/analysis.hpp"
#include "job/formats/readers.hpp"
#include "job/model/running_totals.hpp"
#include "support/catch.hpp"

namespace gpuinfo::job::diagnose {
namespace {

// `slowdown` stretches time, since most of these jobs were too brief for a trend to count.
model::Recording as_if_watched(model::Recording recording, std::size_t most_kept, double slowdown) {
  auto& device = recording.devices.begin()->second;
  model::RunningTotals totals;
  totals.keep_at_most(most_kept);
  for (auto event : device.events) {
    using enum model::Action;
    event.time = device.events.front().time + (slowdown * (event.time - device.events.front().time));
    if (event.action == allocate) totals.allocate({event.address, event.bytes, event.stream, event.stack}, event.time);
    if (event.action == free) totals.free(event.address, event.time);
    if (event.action == add_segment)
      totals.add_segment(event.address, event.bytes, model::Lifetime::Kind::segment, event.time);
    if (event.action == remove_segment) totals.remove_segment(event.address, event.time);
    if (event.action == out_of_memory) totals.refuse(event);
  }
  for (const auto& segment : device.segments) {
    if (segment.in_private_pool) totals.mark_private(segment.address, segment.bytes);
  }
  device = totals.read();
  recording.is_of_whole_run = true;
  return recording;
}

Analysis analysis_of(const model::Recording& recording) {
  return analyze(Profile{recording}, recording.devices.begin()->first);
}

std::string_view last_diagnosis_in(const Analysis& analysis) {
  return analysis.out_of_memory.empty() ? "none" : name_of(analysis.out_of_memory.back().diagnosis);
}

}  // namespace

TEST_CASE("a real job keeps its peak, its diagnosis and its leak in running totals", "[real_totals]") {
  int compared = 0;
  for (const auto& file : std::filesystem::directory_iterator{"tests/data/jobs"}) {
    if (file.path().extension() != ".gz") continue;
    const auto recording = formats::read_recording(file.path());
    const auto whole = analysis_of(recording);
    if (whole.coverage != Coverage::whole || whole.at_end.expandable) continue;
    ++compared;
    for (const std::size_t most_kept : {100'000U, 5000U}) {
      INFO(file.path() << ", keeping " << most_kept);
      const auto folded = analysis_of(as_if_watched(recording, most_kept, 100));
      CHECK(folded.peak_requested_bytes.value_or(0) == whole.peak_requested_bytes.value_or(1));
      CHECK(folded.peak_reserved_bytes.value_or(0) == whole.peak_reserved_bytes.value_or(1));
      CHECK(last_diagnosis_in(folded) == last_diagnosis_in(whole));
      CHECK(folded.leak.has_value() == whole.leak.has_value());
    }
  }
  CHECK(compared >= 15);
}

}  // namespace gpuinfo::job::diagnose
