#pragma once

#include "core/check.hpp"
#include "job/diagnose/analysis.hpp"

// Diagnoses a refused request from a source that has only blocks and their stacks: the driver, or CuPy's or JAX's pool.
namespace gpuinfo::job::diagnose {

// `moment` is the moment just after the refusal.
OutOfMemory examine_at_driver(const Profile& profile, const model::DeviceRecording& device,
                              const model::History& history, model::Moment moment,
                              std::optional<std::uint64_t> device_bytes, const model::Neighbourhood* neighbourhood);

Finding judge_refusals(const Analysis& analysis, const Profile& profile);

}  // namespace gpuinfo::job::diagnose
