#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "job/inject/launches/kernels.hpp"

// --guard. Each buffer ends at an unmapped page, with a canary in the slack that alignment leaves. One launch runs at a
// time, so a fault has one suspect. Each wait for a launch is bounded, since kernels may wait for each other.
namespace gpuinfo::job::inject {

bool guards();

// `what` is a sentence for the report.
void tell_of_unguarded(std::string_view what);

// A launch, a copy or a fill.
struct GuardedWork {
  KernelName* kernel;
  CUstream stream;
  std::vector<ArgumentPointer> pointers{};
  CUgraphExec graph = nullptr;
  std::size_t extent_bytes = 0;  // that a copy or a fill touches at each pointer
};

// These return the error that the job gets in place of its call's result: that of an earlier fault, or for a bad access
// that the GPU has let pass, an illegal address. From then on they always do.
CUresult prepare_guarded(GuardedWork& work);
CUresult follow_guarded(GuardedWork work, CUresult result);
CUresult check_guarded();

// Call before a context or the process ends.
void check_guarded_before_end();

// 0 if the buffer cannot be guarded.
CUdeviceptr allocate_guarded(std::size_t bytes, CUdevice device, CUcontext owner);

// For an array of a library whose pool is bypassed. It is recorded as a block of the driver's.
CUdeviceptr allocate_guarded_array(std::size_t bytes, CUdevice device);
void free_guarded_array(void* address);

// Whether the calling library's allocations must stay plain: it shares them with other processes, or is a pool.
bool caller_needs_plain_memory(bool is_stream_ordered);

bool is_guarded(CUdeviceptr address);

enum class Release : std::uint8_t { after_waiting, in_stream_order };

// Nothing unless the address is a guarded buffer's.
std::optional<CUresult> free_guarded(CUdeviceptr address, Release release);

// Returns whether there was any.
bool give_back_idle_guarded_memory();

// These buffers' addresses are not used again, so that a replay after their free faults.
void keep_for_graph(std::span<const ArgumentPointer> pointers);

void end_guarding_in(CUcontext context);

}  // namespace gpuinfo::job::inject
