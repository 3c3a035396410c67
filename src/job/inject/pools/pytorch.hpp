#pragma once

#include <cstddef>

namespace gpuinfo::job::inject {

// Attaches to PyTorch's allocator, if libc10_cuda has been loaded since the last call.
void look_for_pytorch();

// The driver is about to be told of a stream-ordered block, which is a tensor with backend:cudaMallocAsync.
void note_stream_ordered_block(int device);

// The job has called cuMemGetInfo. backend:cudaMallocAsync does that in an allocation only to word its failure.
void note_question_of_free_memory(std::size_t free_bytes);

}  // namespace gpuinfo::job::inject
