#pragma once

#include <cstdint>
#include <string>

#include "report/report.hpp"

namespace gpuinfo::report {

enum class JsonLayout : std::uint8_t { indented, one_line };

std::string render_json(const Report& report, JsonLayout layout = JsonLayout::indented);

}  // namespace gpuinfo::report
