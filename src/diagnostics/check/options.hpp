#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "diagnostics/bench/bench.hpp"
#include "diagnostics/burn/burn.hpp"
#include "diagnostics/check/stages.hpp"
#include "diagnostics/memtest/memtest.hpp"
#include "health/rules.hpp"

namespace gpuinfo::check {

struct Options {
  Level level = Level::quick;
  health::Thresholds thresholds{};
  std::optional<Seconds> since{};
  std::optional<std::string> kernel_log_file{};  // in place of the live log
  bool require_idle = false;
  std::optional<std::uint64_t> expected_gpus{};
  std::vector<std::string> skipped{};  // ids, or their part before the dot
  std::uint64_t seed = 0;

  [[nodiscard]] bool loads() const { return level != Level::passive; }
  // A saved log is judged in full unless --since is given.
  [[nodiscard]] Seconds log_window() const { return since.value_or(kernel_log_file ? Seconds::max() : Seconds{3600}); }
  [[nodiscard]] bool skips(CheckId id) const;
  [[nodiscard]] bool runs(const Stage& stage) const;
  [[nodiscard]] std::vector<CheckId> skipped_stages() const;  // among those that the level would run
  [[nodiscard]] memtest::Options memory_test() const;
  [[nodiscard]] burn::Options burn() const;
  [[nodiscard]] bench::Options benchmarks() const;
};

}  // namespace gpuinfo::check
