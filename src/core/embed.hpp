#pragma once

#include <string_view>

// Defines `name##_bytes()`, which returns a file that the build has embedded with gpuinfo_embed_file.
#define GPUINFO_EMBEDDED(name)                                                  \
  extern "C" [[gnu::visibility("hidden")]] const char name##_start, name##_end; \
  inline std::string_view name##_bytes() {                                      \
    return {&name##_start, &name##_end};                                        \
  }
