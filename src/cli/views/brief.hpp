#pragma once

#include "cli/report_types.hpp"
#include "job/diagnose/run_findings.hpp"

// The few lines that `run` and `snapshot` print by default.
namespace gpuinfo::cli {

using LineKind = report::Brief::Line::Kind;

// One GPU's lines. Of several GPUs, the one that matters most is told in full, and each other in one line.
struct GpuBrief {
  enum class Weight : std::uint8_t { healthy, recovered, leaks, suspected, ran_out, crashed };

  Weight weight = Weight::healthy;
  std::uint64_t peak_bytes = 0;
  std::string summary{};
  report::Brief brief{};
  Seconds time{};  // of a crash
};

// Where the user's files are, and their text.
struct UserCode {
  std::string folder;
  const job::model::SourceLines& lines;

  // "train.py:12", and the same with that line's text. Both are empty without a frame.
  [[nodiscard]] std::string place_of(const std::optional<job::model::Frame>& frame) const;
  [[nodiscard]] std::string quote(const std::optional<job::model::Frame>& frame) const;
};

GpuBrief brief_of_run(const DeviceReport& device, const job::diagnose::RunProfile& profile,
                      const job::diagnose::GpuAnalysis& analysis);
GpuBrief brief_of_file(const DeviceReport& device, const job::diagnose::Profile& profile,
                       const job::diagnose::Analysis& analysis, const UserCode& code);

// Call this once the report has all its checks. With `wants_tables`, the brief goes only on a page.
void add_brief(Report& report, std::vector<GpuBrief> gpus, bool wants_tables);

// A file's path within `folder` or an installed package, and otherwise as it is.
std::string short_path(const std::string& file, const std::string& folder);

}  // namespace gpuinfo::cli
