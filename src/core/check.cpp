#include "core/check.hpp"

#include <fmt/format.h>

namespace gpuinfo {

Check check_from(CheckId id, Finding finding) {
  return {id, finding.status, std::move(finding.message), std::move(finding.remedy)};
}

Check check_for(CheckId id, const Problem& problem) {
  return {id, problem.blames_gpu() ? CheckStatus::fail : CheckStatus::incomplete, problem.summary(), problem.remedy};
}

Check not_checked(CheckId id, const Unknown& why) {
  return {
      id, why.failed ? CheckStatus::incomplete : CheckStatus::skip,
      fmt::format("{} {} checked: {}.", id.descriptor().subject, why.failed ? "could not be" : "was not", why.reason)};
}

}  // namespace gpuinfo
