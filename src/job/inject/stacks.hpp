#pragma once

#include <cstdint>

namespace gpuinfo::job::inject {

// Returns the hash of the calling thread's stack. For a new stack, it first writes a `stack` event with the frames.
std::uint64_t capture_stack();

}  // namespace gpuinfo::job::inject
