#pragma once

#include <optional>
#include <vector>

#include "core/check.hpp"
#include "core/quantities.hpp"
#include "diagnostics/memtest/runner.hpp"
#include "gpuinfo/buffer.hpp"
#include "load/harness.hpp"
#include "load/memory_budget.hpp"

namespace gpuinfo::memtest {

struct Options {
  RunRequest run;
  std::optional<SizeOrShare> size{};
};

struct Coverage {
  load::MemoryBudget budget;
  std::uint64_t intended_bytes = 0;
  std::uint64_t tested_bytes = 0;
  bool chosen_by_user = false;
};

struct Result {
  Coverage coverage;
  Outcome outcome{};

  std::optional<double> peak_bytes_per_second{};

  [[nodiscard]] Reading<double> bytes_per_second() const;
  [[nodiscard]] FaultKind likely_kind() const;
};

// The most memory that the test may use, including its own buffers. Throws OutOfMemoryError if the limit beside another
// job is too small for a test.
std::uint64_t bytes_for_test(const std::optional<SizeOrShare>& size, const load::MemoryBudget& budget,
                             const DeviceProperties& device);

// Allocates the memory to test, and fills in `coverage`. Call it after the test's own buffers exist. Throws
// OutOfMemoryError.
Buffer<std::uint64_t> claim_memory(const std::optional<SizeOrShare>& size, Coverage& coverage);

// Runs in a worker. Publishes the findings so far even when it throws.
void test_memory(const load::TargetGpu& target, const Options& options, const load::Publish<Result>& publish);

// The verdict on the memory. A run that did not reach its end gets no pass.
std::vector<Check> judge(const Result& result, const node::Identity& gpu);

}  // namespace gpuinfo::memtest
