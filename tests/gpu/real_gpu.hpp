#pragma once

#include <cstdlib>

#include "support/catch.hpp"
#include "support/program.hpp"

namespace testing {

// What a machine may need to find its driver and its GPU.
inline Variables inherited() {
  Variables variables;
  for (const auto* name : {"PATH", "LD_LIBRARY_PATH", "CUDA_VISIBLE_DEVICES"}) {
    if (const char* value = std::getenv(name)) variables[name] = value;
  }
  return variables;
}

inline Process start_on_gpu(const std::string& arguments) {
  return {"exec \"$GPUINFO\" --json -d cuda:0 " + arguments, inherited()};
}

inline Outcome on_gpu(const std::string& arguments) {
  return start_on_gpu(arguments).finish();
}

// Arguments that hold so much memory, idle, for two minutes. It is theirs once stderr has "gpuinfo_write".
inline std::string holding(const std::string& size) {
  return "memtest --tests retention --level thorough --log-calls --size " + size;
}

}  // namespace testing
