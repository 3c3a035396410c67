#include "job/record/carried_files.hpp"

#include "core/embed.hpp"

GPUINFO_EMBEDDED(gpuinfo_tracer)
GPUINFO_EMBEDDED(gpuinfo_sitecustomize)
GPUINFO_EMBEDDED(gpuinfo_python_hook)
GPUINFO_EMBEDDED(gpuinfo_python_census)

namespace gpuinfo::job::record {

std::string_view tracer_library() {
  return gpuinfo_tracer_bytes();
}

std::string_view sitecustomize_script() {
  return gpuinfo_sitecustomize_bytes();
}

std::string_view python_hook() {
  return gpuinfo_python_hook_bytes();
}

std::string_view python_census() {
  return gpuinfo_python_census_bytes();
}

}  // namespace gpuinfo::job::record
