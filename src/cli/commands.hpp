#pragma once

#include <vector>

#include "cli/command.hpp"

namespace gpuinfo::cli {

Command info_command();
Command devices_command();
Command memstat_command();
Command memtest_command();
Command alloc_test_command();
Command stream_test_command();
Command bench_command();
Command burn_command();
Command kernel_command();
Command doctor_command();
Command check_command();
Command snapshot_command();
Command compare_command();
Command run_command();
Command fit_command();

// The first is what a bare `gpuinfo` runs.
inline std::vector<Command> all_commands() {
  return {info_command(),       devices_command(),     memstat_command(), memtest_command(),  burn_command(),
          alloc_test_command(), stream_test_command(), bench_command(),   kernel_command(),   doctor_command(),
          check_command(),      run_command(),         fit_command(),     snapshot_command(), compare_command()};
}

}  // namespace gpuinfo::cli
