#pragma once

namespace gpuinfo::cli {

// Parses the command line, runs the command and writes its report. Returns the exit code.
int run_program(int argc, char** argv);

}  // namespace gpuinfo::cli
