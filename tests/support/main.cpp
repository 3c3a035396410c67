#define CATCH_CONFIG_RUNNER
#include <filesystem>

#include "support/catch.hpp"

// With --needs-gpu first, it exits 77 on a machine without one, which CTest reports as skipped.
int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  if (argc > 1 && std::string{argv[1]} == "--needs-gpu") {
    if (!std::filesystem::exists("/dev/nvidiactl") && !std::filesystem::exists("/dev/dxg")) return 77;
    return Catch::Session{}.run(argc - 1, argv + 1);
  }
  return Catch::Session{}.run(argc, argv);
}
