#pragma once

#include <optional>
#include <string>

#include "cli/invocation.hpp"
#include "cli/report_types.hpp"
#include "core/output_file.hpp"
#include "report/formats/terminal.hpp"

namespace gpuinfo::cli {

report::TerminalStyle style_for(int descriptor, Color color);

// Where reports go: stdout, stderr and the --output file.
class Output {
 public:
  // `stream` is stdout, or stderr when `run` leaves stdout to the job.
  Output(const Invocation& invocation, int stream) : invocation_{invocation}, stream_{stream} {}

  // Returns null if there is no --output file. Throws UsageError.
  const OutputFile* open_file();

  void begin_rounds() { in_rounds_ = true; }

  // Shows one round of a watch. Throws if the report cannot be written.
  void show_round(const Report& report);

  // Returns the exit code.
  int show_final(Report report);

 private:
  [[nodiscard]] std::string render(const Report& report, Format format, const report::TerminalStyle& style) const;
  void write_file(const Report& report);
  [[nodiscard]] Format stream_format() const;
  void write_stream(const Report& report, bool more_follow) const;

  const Invocation& invocation_;
  int stream_;
  std::optional<OutputFile> file_;
  bool in_rounds_ = false;
  bool file_has_rounds_ = false;
};

}  // namespace gpuinfo::cli
