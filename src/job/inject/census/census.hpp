#pragma once

#include <cstdint>

// A census asks Python who refers to each array; see gpuinfo_census.py. It is taken on a thread of the tracer's, so
// that no debugger, profiler or compiler of the job sees its frames, and no signal's exception ends up in it.
namespace gpuinfo::job::inject {

// Starts that thread, once the process has both a pool and the Python hook.
void prepare_for_census();

// Whether the calling thread may wait for the census: it holds no lock that a thread with the GIL could be waiting for.
enum class Waits : std::uint8_t { never, without_gil, always };

void take_census_of_failure(Waits waits);
void take_census_of_step();

}  // namespace gpuinfo::job::inject
