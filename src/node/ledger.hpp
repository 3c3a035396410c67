#pragma once

#include <cstdint>
#include <vector>

#include "core/check.hpp"
#include "core/quantities.hpp"
#include "node/gpu.hpp"

namespace gpuinfo::node {

// Completes a GPU's memory figures so that total = reserved + processes + unattributed + free.
struct Ledger {
  Reading<std::uint64_t> process_bytes{};  // of those processes whose size is known
  Reading<std::uint64_t> unattributed_bytes{};
  std::uint64_t excess_bytes = 0;  // by which the processes claim more than is in use
  bool much_is_unattributed = false;
};

Ledger ledger_of(const Gpu& gpu);

// Whether a compute process is listed on the GPU. An MPS server without clients does not count.
bool runs_a_job(const Gpu& gpu);

// Memory that an unlisted job probably holds: inside a container, NVML hides other processes but still counts their
// memory. Zero if the driver or a display could explain the amount.
std::uint64_t hidden_job_bytes(const Gpu& gpu);

// The most that the driver, a context or a display is assumed to take. Unexplained use above this counts as a job.
inline constexpr std::uint64_t most_overhead_bytes = 3 * GiB / 2;

// The checks that explain an unusual ledger. Empty if the figures add up as usual.
std::vector<Check> check_ledger(const Gpu& gpu, bool in_own_pid_namespace);

Check check_free_memory(const MemoryUse& memory, const SizeOrShare& required);

}  // namespace gpuinfo::node
