#pragma once

#include "job/inject/pools/pytorch_allocator.hpp"

namespace gpuinfo::job::inject {

// Under --guard, gives each tensor guarded memory of its own. Call it after the allocator's other wrappers are in
// place.
void guard_tensors_of(PytorchAllocator& allocator);

}  // namespace gpuinfo::job::inject
