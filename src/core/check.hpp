#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/check_id.hpp"
#include "core/reading.hpp"
#include "gpuinfo/error.hpp"

namespace gpuinfo {

// In rising order of severity. A set of checks has the status of its worst.
enum class CheckStatus : std::uint8_t { skip, pass, warn, incomplete, fail };

// What a rule concluded, before it is filed under a check's id.
struct Finding {
  CheckStatus status;
  std::string message;
  std::string remedy{};
};

struct Check {
  CheckId id;
  CheckStatus status = CheckStatus::incomplete;
  std::string message;
  std::string remedy{};
  // Only a consequence of another check or of a limit that the user set, so the verdict line prefers other checks.
  bool incidental = false;
  // Every load makes this check, so the table shows its pass only with --verbose.
  bool routine = false;
};

Check check_from(CheckId id, Finding finding);
Check check_for(CheckId id, const Problem& problem);

// The check for a value that could not be read: `skip` if the card lacks the value, `incomplete` if the query failed.
Check not_checked(CheckId id, const Unknown& why);

inline void append(std::vector<Check>& checks, const std::vector<Check>& more) {
  checks.insert(checks.end(), more.begin(), more.end());
}

}  // namespace gpuinfo
