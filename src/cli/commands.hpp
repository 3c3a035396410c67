#pragma once

#include <vector>

#include "cli/command.hpp"

namespace gpuinfo::cli {

Command info_command();
Command devices_command();
Command memstat_command();
Command memtest_command();

// The first is what a bare `gpuinfo` runs.
inline std::vector<Command> all_commands() {
  return {info_command(), devices_command(), memstat_command(), memtest_command()};
}

}  // namespace gpuinfo::cli
