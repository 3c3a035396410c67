#pragma once

#include "core/input_file.hpp"
#include "job/model/run_recording.hpp"

// gpuinfo's own recordings, which `run --save` writes.
namespace gpuinfo::job::formats {

// A saved recording's first line is this text and the version. run_recording.proto describes the rest.
inline constexpr std::string_view run_recording_start = "gpuinfo recording ";
inline constexpr std::uint64_t run_recording_version = 2;

bool is_run_recording(InputFile& file);
// Throws UsageError.
model::RunRecording read_run_recording(InputFile& file);
std::string serialize(const model::RunRecording& run);

}  // namespace gpuinfo::job::formats
