#pragma once

#include <optional>
#include <string>

#include "core/input_file.hpp"

// The compression and the checksum round a recording of format 2.
namespace gpuinfo::job::formats {

std::string seal(std::string_view message);

// The message in the rest of the file. Nothing if that is damaged.
std::optional<std::string> unseal(InputFile& file);

}  // namespace gpuinfo::job::formats
