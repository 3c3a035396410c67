#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/check.hpp"
#include "core/units.hpp"

// The parts of a saved JSON report that `compare` keeps.
namespace gpuinfo::compare {

inline constexpr std::uint64_t newest_known_schema = 1;
inline constexpr std::uint64_t largest_report_bytes = 256 * MiB;

enum class Better : std::uint8_t {
  higher,
  lower,
  unchanged,  // an error counter, which must not rise at all
  watched,    // a count of corrected errors, whose rise is worth a warning
  either,     // a setting
};

struct Metric {
  const std::string* name = nullptr;  // interned, since a fleet has millions of metrics but few names
  double value = 0;
  std::uint64_t size_bytes = 0;  // figures are compared only if this is equal
  float noise_ratio = 0;
  Better better = Better::either;
  bool host_timed = false;
  bool disturbed = false;  // measured beside another process

  [[nodiscard]] bool is_figure() const { return better == Better::higher || better == Better::lower; }
};

struct SavedGpu {
  std::optional<std::int64_t> index{};
  std::string uuid{};
  std::string name{};
  std::string vbios_version{};
  bool injected = false;
  std::vector<Metric> metrics{};
};

struct SavedReport {
  std::string command{};
  std::string host{};
  std::string time{};
  double unix_time = 0;  // finer than `time`; 0 in reports of 0.1.0
  std::string status{};
  std::string verdict{};
  std::string driver_version{};
  std::vector<SavedGpu> gpus{};

  [[nodiscard]] CheckStatus weight() const;
};

// Throws UsageError, whose `what` gives the cause without naming the file. Thread-safe.
SavedReport parse_report(std::string_view json);

// Lines between the reports, such as a scheduler's complaints.
struct StrayText {
  std::uint64_t lines = 0;
  CheckStatus weight = CheckStatus::warn;  // worse if a line looks like part of a report
  std::string example{};                   // the first line of that weight
};

struct Collection {
  std::vector<SavedReport> reports;  // the earliest first; reports of equal time keep their input order
  StrayText stray;
  std::vector<std::string> skipped_files;  // in a folder, and not named as reports are
};

// A folder stands for the .json and .jsonl files in it. A file may hold many reports, also behind the prefixes of srun,
// pdsh or a log, and interleaved. compare's own summaries are left out, unless there is nothing else. Throws
// UsageError.
Collection read_reports(const std::vector<std::string>& names);

}  // namespace gpuinfo::compare
