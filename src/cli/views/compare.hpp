#pragma once

#include "cli/report_types.hpp"
#include "compare/compare.hpp"

namespace gpuinfo::cli {

void add_changes(Report& report, const compare::Runs& runs, const compare::Changes& changes);

void add_fleet(Report& report, const compare::Fleet& fleet, std::size_t report_count, bool verbose);

}  // namespace gpuinfo::cli
