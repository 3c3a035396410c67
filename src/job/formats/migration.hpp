#pragma once

#include "job/model/run_recording.hpp"

namespace gpuinfo::job::formats {

// Works out what format 2 has added, as far as a recording of format 1 allows. Its pools are PyTorch's own histories,
// which may have wrapped round.
model::RunRecording migrate_format_1(model::RunRecording run);

}  // namespace gpuinfo::job::formats
