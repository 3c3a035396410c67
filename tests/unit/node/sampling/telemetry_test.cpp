#include "node/sampling/telemetry.hpp"

#include "support/catch.hpp"

namespace gpuinfo::node {

TEST_CASE("a series stays bounded, and keeps its peaks and its gaps", "[telemetry]") {
  Telemetry telemetry;
  constexpr int samples = 100'000;
  for (int i = 0; i < samples; ++i) {
    const auto celsius = i == 777 ? Reading{99.0} : i == 50'000 ? Unknown{"timed out", true} : Reading{40.0};
    telemetry.add({.time = Seconds{i},
                   .power_watts = i % 2 == 0 ? 100.0 : 300.0,
                   .celsius = celsius,
                   .slowdowns = Slowdowns{.hardware = i == 9}});
  }
  const auto& series = telemetry.series();
  CHECK(series.size() <= Telemetry::most_intervals);
  CHECK(series.size() > Telemetry::most_intervals / 2);
  std::uint64_t counted = 0;
  for (const auto& interval : series) {
    CHECK(interval.start == Seconds{counted});
    CHECK(*interval.celsius.peak() == (counted <= 777 && 777 < counted + interval.samples ? 99 : 40));
    counted += interval.samples;
  }
  CHECK(counted == samples);
  CHECK(series.front().slowdowns.hardware == 1);
  CHECK(*telemetry.whole().power_watts.mean() == 200);
  CHECK(telemetry.whole().celsius.gap()->failed);
}

}  // namespace gpuinfo::node
