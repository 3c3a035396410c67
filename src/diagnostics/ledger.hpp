#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/check.hpp"
#include "core/quantities.hpp"
#include "diagnostics/node/gpu.hpp"

namespace gpuinfo {

// Completes a GPU's memory figures so that total = reserved + processes + unattributed + free.
struct Ledger {
  Reading<std::uint64_t> process_bytes{};  // of those processes whose size is known
  Reading<std::uint64_t> unattributed_bytes{};
  std::uint64_t excess_bytes = 0;  // by which the processes claim more than is in use
  bool much_is_unattributed = false;
};

Ledger ledger_of(const Gpu& gpu);

// Whether more is in use than the driver takes on an idle card.
bool is_occupied(const MemoryUse& memory);

// What is wrong with the ledger; nothing for one that adds up in the ordinary way.
std::vector<Check> check_ledger(const Gpu& gpu, bool in_own_pid_namespace);

Check check_free_memory(const MemoryUse& memory, const SizeOrShare& required);

}  // namespace gpuinfo
