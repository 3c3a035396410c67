#pragma once

#include <cstddef>
#include <limits>
#include <string>

#include "report/report.hpp"

namespace gpuinfo::report {

struct TerminalStyle {
  std::size_t width = std::numeric_limits<std::size_t>::max();
  bool color = false;
};

// Everything but the report's error, which belongs on stderr.
std::string render_table(const Report& report, const TerminalStyle& style);

// What identifies the run. A report that is saved as text starts with it.
std::string render_heading(const Report& report);

// Only the checks that warned, failed or were incomplete.
std::string render_findings(const Report& report, const TerminalStyle& style);

std::string render_verdict(const Report& report, const TerminalStyle& style);
std::string render_error(const Problem& problem, const TerminalStyle& style);

}  // namespace gpuinfo::report
