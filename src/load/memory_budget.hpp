#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "gpuinfo/device.hpp"
#include "node/gpu.hpp"
#include "node/host/host.hpp"

// How much memory a load may take without harming anything else on the card.
namespace gpuinfo::load {

enum class Neighbour : std::uint8_t {
  none,
  display,
  job,      // a compute process, listed or hidden
  unknown,  // the process list could not be read, so there may be a job
  host,     // an integrated GPU shares the host's RAM
};

struct MemoryBudget {
  std::uint64_t total_bytes = 0;
  std::uint64_t free_bytes = 0;           // physically free, even where CUDA offers more
  std::uint64_t context_bytes = 0;        // what this worker's CUDA context takes
  Neighbour neighbour = Neighbour::none;  // what limits the memory that a load may take
  bool is_host_memory = false;
  bool shared = false;  // something else also takes the GPU's time

  [[nodiscard]] bool beside_job() const { return neighbour == Neighbour::job || neighbour == Neighbour::unknown; }
};

// The memory figures that a worker reads once it has its context.
struct MemoryView {
  MemoryInfo reported{};  // by CUDA
  std::optional<node::HostMemory> host{};
  std::uint64_t context_bytes = 0;
  Reading<bool> job_arrived{false};  // since the survey
};

// Combines the worker's figures with those of the survey, which ran before the load.
MemoryBudget budget_for(const node::Gpu& surveyed, const DeviceProperties& device, const MemoryView& view);

// All free memory, less a margin for the driver. On an integrated GPU the margin is a tenth, for the host.
std::uint64_t greedy_bytes(const MemoryBudget& budget);

// What a load takes unless the user names a size. A job may grow into all the free memory at any moment, so beside a
// job this is at most 1 GiB and at most a twentieth of the free memory. The worker's context counts towards both
// limits, as long as that leaves 256 MiB to work with.
std::uint64_t polite_bytes(const MemoryBudget& budget);

// Completes "limited because …".
std::string_view describe(Neighbour neighbour);

}  // namespace gpuinfo::load
