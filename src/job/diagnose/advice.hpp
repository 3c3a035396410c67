#pragma once

#include "core/check.hpp"
#include "job/diagnose/analysis.hpp"

namespace gpuinfo::job::diagnose {

// The verdict on the last time that memory ran out, with advice that fits the diagnosis.
Finding judge_out_of_memory(const Analysis& analysis, const model::Sites& sites);

// "80 MiB a second"
std::string describe_rate(const infer::Growth& leak);
std::string advice_for_leak(const infer::Growth& leak, model::Source source);

// For a file. Nothing if there is no leak, or if judge_out_of_memory already names the leak as the cause.
std::optional<Finding> judge_leak(const Analysis& analysis, const model::Sites& sites,
                                  std::optional<std::uint64_t> device_bytes);

Finding judge_peak(const Analysis& analysis, std::uint64_t most_bytes);

}  // namespace gpuinfo::job::diagnose
