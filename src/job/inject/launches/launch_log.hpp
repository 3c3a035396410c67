#pragma once

#include <span>

#include "job/inject/launches/kernels.hpp"

// The process's latest launches, and which of them a wait has shown to have ended well. The log stays in the process,
// since an event for each launch would cost too much. At the first fatal error, the others go to gpuinfo as suspects.
namespace gpuinfo::job::inject {

// Counts the launches from 1.
using LaunchNumber = std::uint64_t;

// Whether the error ends the context, so that every later call returns it too.
bool is_fatal(CUresult result);

// Under CUDA_LAUNCH_BLOCKING=1, a launch returns its own kernel's error.
bool launches_block();

// Tells the streams of a process apart, also the legacy streams of its contexts and those of its threads.
const void* identity_of(CUstream stream);

struct Launch {
  const KernelName* kernel;
  CUstream stream;
  std::span<const ArgumentPointer> pointers{};
  CUgraphExec graph = nullptr;  // if the launch is of a graph, whose likeliest kernel `kernel` is
};

LaunchNumber log_launch(const Launch& launch);
LaunchNumber latest_launch();

// Each says that the launches up to `latest` have ended well: on that stream, or in the current context.
void clear_stream(const void* stream_identity, LaunchNumber latest);
void clear_context(LaunchNumber latest);

void note_event_record(CUevent event, CUstream stream);
// The event has completed. Nothing is cleared if it was recorded again after `latest`.
void clear_until_event(CUevent event, LaunchNumber latest);

// Only the first of these in a process tells gpuinfo anything.
void note_fatal_error(CUresult error);
void note_bad_access(LaunchNumber culprit, CUdeviceptr address, bool is_sure);

// A library may have hidden the error, or have met it in a call that the tracer does not watch. This does not wait.
void look_for_fatal_error_at_exit();

}  // namespace gpuinfo::job::inject
