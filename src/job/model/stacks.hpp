#pragma once

#include <compare>
#include <cstdint>
#include <string>

namespace gpuinfo::job::model {

struct Frame {
  std::string file;
  std::uint64_t line = 0;
  std::string function;
  std::string module{};  // the program or shared library, for the tracer's native frames

  auto operator<=>(const Frame&) const = default;
};

// An index into Recording::stacks.
using StackId = std::uint32_t;
inline constexpr StackId no_stack = 0;

}  // namespace gpuinfo::job::model
