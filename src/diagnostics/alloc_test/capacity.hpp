#pragma once

#include "diagnostics/alloc_test/alloc_test.hpp"
#include "load/task_kernels.hpp"

// How much memory the driver really grants, and what happens when memory runs out.
namespace gpuinfo::alloc_test {

// Never holds more than the limit.
Capacity find_capacity(std::uint64_t limit_bytes);
Check check_capacity(const Capacity& capacity, const load::MemoryBudget& budget, std::uint64_t limit_bytes);

Check check_fits(load::TaskKernels& tasks, std::uint64_t bytes, const load::MemoryBudget& budget, std::uint64_t key);
Check check_recovery(load::TaskKernels& tasks, const load::MemoryBudget& budget, std::uint64_t key);

// Call once everything has been freed. Compares the driver's free memory with `free_bytes_before`.
Check check_for_leaks(std::uint64_t free_bytes_before, std::uint64_t budget_bytes);

}  // namespace gpuinfo::alloc_test
