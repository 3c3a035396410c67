#pragma once

#include <string>

#include "report/report.hpp"

namespace gpuinfo::report {

// A suite for each GPU and one for the node, and a test case for each check.
std::string render_junit(const Report& report, bool fail_on_warning);

}  // namespace gpuinfo::report
