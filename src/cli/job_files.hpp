#pragma once

#include "core/command_words.hpp"
#include "core/output_file.hpp"

// Keeps `run` from replacing files that are not its own. Both functions throw UsageError.
namespace gpuinfo::cli {

// Refuses an output that the job's command names, in any word or part of one, or that is one of the job's streams.
void refuse_file_of_job(const OutputFile& output, const Words& command);

void refuse_all_but_a_recording(const OutputFile& output);

}  // namespace gpuinfo::cli
