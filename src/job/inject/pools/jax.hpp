#pragma once

namespace gpuinfo::job::inject {

// For the result of dlsym(plugin, "GetPjrtApi"). Any plugin but XLA's for CUDA gets its own function back.
void* wrap_pjrt_plugin(void* get_api);

}  // namespace gpuinfo::job::inject
