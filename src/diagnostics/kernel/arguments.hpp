#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/output_file.hpp"
#include "gpuinfo/signature.hpp"

namespace gpuinfo::kernel {

enum class Fill : std::uint8_t { constant, iota, random, file };

// A parameter, with what the user gave for it.
struct BoundArgument {
  Parameter parameter;
  long double number = 0;  // a scalar's value, or a constant fill's
  std::uint64_t count = 0;
  Fill fill = Fill::constant;
  std::string file_contents{};
  std::optional<OutputFile> save_to{};

  [[nodiscard]] std::uint64_t bytes() const { return count * size_of(parameter.type); }
};

// Parses `values` (NAME=VALUE, NAME=COUNT[:FILL] or NAME=@FILE) and `saves` (NAME=FILE). An unnamed parameter is named
// by its position. Throws UsageError.
std::vector<BoundArgument> bind_arguments(std::vector<Parameter> parameters, const std::vector<std::string>& values,
                                          const std::vector<std::string>& saves);

// The array's initial contents between two guard bands. `guard_bytes` must be a whole number of elements.
std::string initial_bytes(const BoundArgument& array, std::uint64_t guard_bytes, std::uint64_t key);

}  // namespace gpuinfo::kernel
