#pragma once

#include <cstddef>

// The tracer takes its settings out of the environment when it is loaded, and puts them back for each program that the
// job starts. So a job can neither lose them, nor save or export them to where the tracer's file does not exist.
namespace gpuinfo::job::inject {

using Strings = char* const*;

// How many bytes with_tracer needs for this environment.
std::size_t room_for_tracer(Strings environment);

// Copies the environment into `room`, with the tracer's settings in front of the job's own. It does not allocate.
Strings with_tracer(Strings environment, void* room);

}  // namespace gpuinfo::job::inject
