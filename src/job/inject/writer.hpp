#pragma once

#include <string_view>

#include "job/inject/ring.hpp"

// The writing side of the ring. It never waits long for gpuinfo: an event that finds no room is counted as lost.
namespace gpuinfo::job::inject {

// Null if the ring's file could not be mapped when the tracer was loaded. Nothing is traced then.
Ring* ring();

// Where the tracer was loaded from.
const char* library_path();

std::int64_t unix_nanoseconds();

// Fills in the process and the time. Returns whether the event was written.
bool write_event(Event event, std::string_view payload = {});

// 0 in a child of fork, until it uses a GPU.
ProcessId own_process();

// `what` is a sentence for the report.
void tell_of_unwatched(Source source, std::string_view what);

// Registers this process, so that its exit is reported: by the process itself, or by whoever first finds it dead.
void enlist_as_gpu_user();

// Null before that, and once the process has told of its end.
Ledger::Account* own_account();

// A killed process cannot report that its memory is free. The next process to allocate does so first, or the peak would
// count both processes' memory.
void tell_of_dead_gpu_users();

}  // namespace gpuinfo::job::inject
