#include "cli/program.hpp"

int main(int argc, char** argv) {
  return gpuinfo::cli::run_program(argc, argv);
}
