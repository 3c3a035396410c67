#pragma once

#include "core/check.hpp"
#include "job/diagnose/analysis.hpp"

namespace gpuinfo::job::diagnose {

// The verdict on the last time that memory ran out, with advice that fits the diagnosis.
Check check_out_of_memory(const Analysis& analysis, const model::Sites& sites);

// Nothing if there is no leak, or if check_out_of_memory already names the leak as the cause.
std::optional<Check> check_leak(const Analysis& analysis, const model::Sites& sites,
                                std::optional<std::uint64_t> device_bytes);

Check check_peak(const Analysis& analysis, std::uint64_t most_bytes);

}  // namespace gpuinfo::job::diagnose
