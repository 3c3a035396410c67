#pragma once

#include <string_view>

// The tracer library and sitecustomize.py, which are embedded in the gpuinfo binary.
namespace gpuinfo::job::record {

std::string_view tracer_library();
std::string_view sitecustomize_script();

}  // namespace gpuinfo::job::record
