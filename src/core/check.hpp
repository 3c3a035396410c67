#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace gpuinfo {

// In rising order of weight: a set of checks is as bad as its worst.
enum class CheckStatus : std::uint8_t { skip, pass, warn, incomplete, fail };

struct Check {
  std::string id;  // stable, and listed in docs/checks.md
  CheckStatus status = CheckStatus::incomplete;
  std::string message;
  std::string remedy{};
};

inline void append(std::vector<Check>& checks, const std::vector<Check>& more) {
  checks.insert(checks.end(), more.begin(), more.end());
}

}  // namespace gpuinfo
