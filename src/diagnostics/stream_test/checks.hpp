#pragma once

#include "diagnostics/stream_test/stream_test.hpp"
#include "load/memory_budget.hpp"
#include "load/task_kernels.hpp"

namespace gpuinfo::stream_test {

// Ordering checks. They compare data and not times, so neither another process nor a slow host can make them fail.
Check check_order(load::TaskKernels& tasks);
Check check_events(load::TaskKernels& tasks);
Check check_legacy_stream(load::TaskKernels& tasks);
Check check_thread_streams(load::TaskKernels& tasks);
Check check_callbacks(load::TaskKernels& tasks);
Check check_graph(load::TaskKernels& tasks);
Check check_pool_reuse(load::TaskKernels& tasks);

// Concurrency checks. CUDA permits concurrency but does not promise it, so each check tries several times, and names
// what may have prevented it.
Check check_non_blocking(load::TaskKernels& tasks, const load::MemoryBudget& budget);
Check check_concurrent_kernels(load::TaskKernels& tasks, const load::MemoryBudget& budget);
Check check_priorities(load::TaskKernels& tasks, const load::MemoryBudget& budget);
std::vector<Check> check_overlap(load::TaskKernels& tasks, const load::MemoryBudget& budget, Overlap& overlap);

struct Expectation {
  CheckId id;
  std::string lacking;  // why this GPU cannot meet the expectation; empty if it can
  std::string met;
  std::string unmet;
};

Check expect_concurrency(const Expectation& expectation, const load::MemoryBudget& budget,
                         const std::function<bool()>& attempt);

}  // namespace gpuinfo::stream_test
