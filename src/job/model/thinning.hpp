#pragma once

#include "job/model/recording.hpp"

namespace gpuinfo::job::model {

// Shortens the tracer's events to well under `most_events`, unless more blocks than that are live at once. It keeps
// every block that is live at a key moment: the peak of each stretch of time, the first and last failures, and the end.
// So those moments stay exact, with all their owners. Other moments may be understated, but never overstated.
void thin(DeviceRecording& device, std::size_t most_events);

}  // namespace gpuinfo::job::model
