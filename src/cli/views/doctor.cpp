#include "cli/views/doctor.hpp"

namespace gpuinfo::cli {

Record stack_fields(const doctor::Facts& facts) {
  return Record{}
      .add_data("kernel_module_version", facts.module_version)
      .add_data("cuda_library", facts.cuda_library.map(&doctor::Library::path))
      .add_data("nvml_library", facts.nvml_library.map(&doctor::Library::path))
      .add_data("in_container", facts.in_container)
      .add_data("in_wsl", facts.in_wsl)
      .add_data("variables", List{{facts.variables.begin(), facts.variables.end()}});
}

}  // namespace gpuinfo::cli
