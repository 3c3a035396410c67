#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "job/model/stacks.hpp"

// Reads the GPU core dump that the driver writes under --guard. NVIDIA's cudacoredump.h describes the format.
namespace gpuinfo::job::record {

struct CoreDump {
  int error = 0;                            // the CUresult that stands for the exception
  std::optional<model::Frame> in_kernel{};  // of the faulting instruction
  // What that instruction accesses in each thread of the faulted warps. Some of these may be in bounds. A warp that
  // only stores may have ended before its fault was noticed, and then there are none.
  std::vector<std::uint64_t> addresses{};
};

// Nothing unless the file is a dump with an exception.
std::optional<CoreDump> read_core_dump(const std::filesystem::path& path);

}  // namespace gpuinfo::job::record
