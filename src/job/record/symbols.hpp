#pragma once

#include "job/model/recording.hpp"

namespace gpuinfo::job::record {

// Symbolises the tracer's native frames, which arrive with only a module and, in `line`, an address within it. Each
// gets its function, file and line, as far as the module has symbols and debug information, and each inlined call gets
// a frame. Frames inside the CUDA runtime are dropped.
void name_native_frames(model::Recording& recording);

// A kernel's symbol, demangled, and without its parameters and template arguments.
std::string kernel_name(const std::string& symbol);

}  // namespace gpuinfo::job::record
