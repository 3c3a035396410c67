#include "cli/views/doctor.hpp"

namespace gpuinfo::cli {

Record stack_fields(const doctor::Facts& facts) {
  return Record{}
      .add("kernel_module_version", "", facts.module_version)
      .add("cuda_library", "", facts.cuda_library.map(&doctor::Library::path))
      .add("nvml_library", "", facts.nvml_library.map(&doctor::Library::path))
      .add("in_container", "", facts.in_container)
      .add("in_wsl", "", facts.in_wsl)
      .add("variables", "", List{{facts.variables.begin(), facts.variables.end()}});
}

}  // namespace gpuinfo::cli
