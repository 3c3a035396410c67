#pragma once

#include <filesystem>

#include "job/model/run_recording.hpp"

namespace gpuinfo::job::record {

// Adds the lines of the recording's frames that are the user's own. A file that has changed after `start` is left out,
// since its lines may have moved. With `within`, so is one outside that folder: a stranger's file may name any path.
void add_source_lines(const model::Recording& recording, Seconds start,
                      const std::optional<std::filesystem::path>& within, model::SourceLines& lines);

}  // namespace gpuinfo::job::record
