#pragma once

#include "cli/report_types.hpp"
#include "compare/compare.hpp"

// What the HTML page of `compare` shows in addition to the terminal's tables.
namespace gpuinfo::cli {

// Drops the unit from the end of a metric's name, since the value is shown with its unit.
std::string without_unit(const std::string& metric);

Record pictures_of(const compare::Runs& runs, const compare::Changes& changes);
Record pictures_of(const compare::Fleet& fleet);

// Tables of the reports' verdicts and GPUs. Empty if there are too many reports to list.
Record sources_of(const std::vector<compare::SavedReport>& reports);

}  // namespace gpuinfo::cli
