#pragma once

#include "diagnostics/alloc_test/alloc_test.hpp"
#include "load/task_kernels.hpp"

namespace gpuinfo::alloc_test {

// Several threads allocate buffers, fill them, pass them between streams, verify them and free them. If the pool hands
// out overlapping buffers, they corrupt each other's data. Stores the pool's statistics and blocks in `result`.
Check churn(load::TaskKernels& tasks, const Options& options, std::uint64_t budget_bytes, Result& result);

// Copies a buffer of the `host_side` pool to the device and back, and verifies both copies.
Check round_trip(load::TaskKernels& tasks, Pool& host_side, CheckId id, std::string_view kind,
                 std::uint64_t budget_bytes, std::uint64_t key);

}  // namespace gpuinfo::alloc_test
