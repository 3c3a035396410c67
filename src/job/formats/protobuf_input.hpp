#pragma once

#include <string>

#include "core/input_file.hpp"

namespace gpuinfo::job::formats {

// The rest of the file, which is one protobuf message. Throws UsageError if parsing it would take too much memory:
// protobuf has no such limit, and makes an object from every two bytes that stand for an empty message.
std::string read_message_bytes(InputFile& file);

// The same limit, for a message that was inside the file.
void count_message(std::string_view message, InputFile& file);

}  // namespace gpuinfo::job::formats
