#pragma once

#include <string>
#include <vector>

#include "core/check.hpp"
#include "core/units.hpp"
#include "load/harness.hpp"
#include "load/measure.hpp"

namespace gpuinfo::stream_test {

struct Span {
  std::string name;
  Seconds start{};
  Seconds end{};
};

// The share of the shorter job's time that was saved by running it beside the other.
struct Overlap {
  Reading<double> copy_with_compute{};
  Reading<double> both_directions{};
  std::vector<Span> timeline{};
};

struct Latency {
  std::string name;
  load::Measurement measurement;
};

struct Result {
  int copy_engines = 0;
  std::vector<Check> checks{};
  Overlap overlap{};
  std::vector<Latency> latencies{};
};

enum class Depth : std::uint8_t { checks_only, with_latencies };

// Runs in a worker.
void test_streams(const load::TargetGpu& target, Depth depth, const load::Publish<Result>& publish);

}  // namespace gpuinfo::stream_test
