#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/reading.hpp"
#include "node/host/host.hpp"

namespace gpuinfo::node {

struct HostProcess {
  std::uint32_t pid = 0;
  Reading<std::string> name{};
  Reading<std::string> user{};
  Reading<std::string> command{};       // only the program and its script
  Reading<std::string> full_command{};  // with its secrets masked
};

// Looks up a PID that the driver reported. It never takes the name of an unrelated process with the same number.
HostProcess identify_process(const Host& host, std::uint32_t pid);

// The processes that have a device file open, as far as this user may see, apart from this worker and its siblings.
std::vector<HostProcess> find_holders(const Host& host, const std::string& device_file);

}  // namespace gpuinfo::node
