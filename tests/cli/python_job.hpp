#pragma once

#include "cli/watched.hpp"

// Python jobs, with tests/jobs/site-packages in place of PyTorch, CuPy and JAX. tests/frameworks runs the real ones.
namespace testing {

inline Variables with_packages(Variables more = {}) {
  more.merge(Variables{
      {"PYTHONPATH", "tests/jobs/site-packages"}, {"JOB_LIBRARIES", GPUINFO_JOBS}, {"PATH", "/usr/bin:/bin"}});
  return more;
}

inline Watched python(const std::string& script, const Variables& more = {}, const std::string& options = "",
                      const std::string& flags = "-B") {
  return {Simulated{"healthy"}, options, "python3 " + flags + " -c '" + script + "'", with_packages(more)};
}

}  // namespace testing
