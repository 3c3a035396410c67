#pragma once

#include <string>

#include "report/report.hpp"

namespace gpuinfo::report {

// Gauges in the text exposition format, named after the JSON keys. A value that is unknown has no sample.
std::string render_prometheus(const Report& report);

}  // namespace gpuinfo::report
