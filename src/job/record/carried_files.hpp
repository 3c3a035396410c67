#pragma once

#include <string_view>

// The tracer library and the Python hook, which are embedded in the gpuinfo binary.
namespace gpuinfo::job::record {

std::string_view tracer_library();
std::string_view sitecustomize_script();
std::string_view python_hook();
std::string_view python_census();

}  // namespace gpuinfo::job::record
