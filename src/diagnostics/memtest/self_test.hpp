#pragma once

#include <vector>

#include "core/check.hpp"
#include "diagnostics/memtest/memtest.hpp"

namespace gpuinfo::memtest {

struct SelfTestResult {
  Coverage coverage;
  std::uint64_t injected = 0;
  std::vector<Check> checks{};
};

// Runs in a worker. Injects real faults into GPU memory, and requires the production kernels to report exactly those.
void run_self_test(const load::TargetGpu& target, const Options& options, const load::Publish<SelfTestResult>& publish);

}  // namespace gpuinfo::memtest
