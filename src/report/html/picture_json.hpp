#pragma once

#include "report/record.hpp"

namespace gpuinfo::report {

// The picture's data, in the shape that page/types.d.ts declares. The text is safe inside a <script> element.
std::string picture_json(const Picture& picture);

}  // namespace gpuinfo::report
