#pragma once

#include "core/input_file.hpp"
#include "job/model/allocation_trace.hpp"
#include "job/model/recording.hpp"

// Reads other tools' files into a Recording. All of these throw UsageError.
namespace gpuinfo::job::formats {

inline constexpr std::uint64_t largest_file_bytes = 16 * GiB;

// About what an event, a block or a segment takes once it has been read and analysed. For InputFile::count_made.
inline constexpr std::uint64_t bytes_to_analyse_an_event = 160;

// Tells the format from the file's first bytes. Given a file from `run --save`, it returns the driver view.
model::Recording read_recording(const std::string& file_name);
model::Recording read_recording(InputFile& file);

// Whether the file is in none of the formats of a recording. Throws if it is known not to be text either.
bool is_free_text(InputFile& file);
std::string why_no_recording(std::string_view start);

model::Recording read_pytorch_snapshot(InputFile& file);
model::Recording read_rmm_log(InputFile& file);
model::Recording read_jax_profile(InputFile& file);

// The allocations of the file's busiest device.
model::AllocationTrace read_trace(const std::string& file_name);

}  // namespace gpuinfo::job::formats
