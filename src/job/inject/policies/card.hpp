#pragma once

#include <cuda.h>

#include "job/inject/blocks.hpp"
#include "job/inject/policies/ledger.hpp"

// --card: the job's processes together get that much of each GPU, and every query shows a card of that size. Without a
// ledger, none of these changes anything.
namespace gpuinfo::job::inject {

// Books the request, unless the card has no room for it. While the job may spill, some room is kept for contexts.
bool fits_on_card(Request& request);

// For memory whose GPU or size shows only once the driver has handed it out.
void book_after_the_fact(Request& request);

void shrink_to_card(std::size_t* total_bytes);
void shrink_to_card(std::size_t* free_bytes, std::size_t* total_bytes);
void shrink_to_card(void* nvml_handle, NvmlMemory& memory);
void shrink_to_card(void* nvml_handle, NvmlMemoryV2& memory);

// The driver moves managed memory to the host when a card is full, so no limit can stand in for a smaller one.
void note_managed_memory();

}  // namespace gpuinfo::job::inject
