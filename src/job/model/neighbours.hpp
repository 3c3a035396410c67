#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/units.hpp"

namespace gpuinfo::job::model {

// A process that NVML listed. A string is empty if it could not be read.
struct Holder {
  std::uint32_t pid = 0;
  std::uint64_t bytes = 0;
  std::string name{};
  std::string user{};
  std::string command{};
};

// What else was on the GPU when the driver refused a request.
struct Neighbourhood {
  Seconds time{};                // Unix time, as the events have
  std::vector<Holder> others{};  // the largest first
  std::optional<std::uint64_t> free_bytes{};
};

// The sample nearest to `time`, or null if none is within 2 s.
const Neighbourhood* neighbourhood_at(std::span<const Neighbourhood> known, Seconds time);

std::uint64_t bytes_of(std::span<const Holder> holders);

// "python (PID 812, alice) with 61 GiB, and 2 more"
std::string describe(std::span<const Holder> holders);

}  // namespace gpuinfo::job::model
