#include "job/record/carried_files.hpp"

#include "core/embed.hpp"

GPUINFO_EMBED(gpuinfo_tracer, GPUINFO_TRACER_LIBRARY)
GPUINFO_EMBED(gpuinfo_sitecustomize, GPUINFO_SITECUSTOMIZE)

namespace gpuinfo::job::record {

std::string_view tracer_library() {
  return gpuinfo_tracer_bytes();
}

std::string_view sitecustomize_script() {
  return gpuinfo_sitecustomize_bytes();
}

}  // namespace gpuinfo::job::record
