#pragma once

#include "core/check.hpp"
#include "job/diagnose/analysis.hpp"

// The checks of one pool, or of one file's device.
namespace gpuinfo::job::diagnose {

Finding judge_out_of_memory(const Analysis& analysis, const model::Sites& sites);

// By the steps. Nothing if memory ran out of the leak, since that finding names it.
std::optional<Finding> judge_leak(const Analysis& analysis, const model::Sites& sites,
                                  std::optional<std::uint64_t> device_bytes);

Finding judge_peak(const Analysis& analysis, std::uint64_t most_bytes);

// "It had a limit of its own, 4.00 GiB, while the device had 70.1 GiB free." Empty without such a limit.
std::string describe_own_limit(const OutOfMemory& failure);

}  // namespace gpuinfo::job::diagnose
