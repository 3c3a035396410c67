#pragma once

#include "report/report.hpp"

namespace gpuinfo::report {

// One file that fetches nothing. The verdict and the tables are plain HTML; the scripts in page/ draw the pictures.
std::string render_html(const Report& report);

}  // namespace gpuinfo::report
