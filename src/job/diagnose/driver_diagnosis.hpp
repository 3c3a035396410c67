#pragma once

#include "core/check.hpp"
#include "job/diagnose/analysis.hpp"

// Diagnoses a refused request from the tracer's events alone. These have blocks and stacks, but no training steps, and
// nothing from inside a library's pool.
namespace gpuinfo::job::diagnose {

// `moment` is the moment just after the refusal.
OutOfMemory examine_at_driver(const Profile& profile, const model::DeviceRecording& device,
                              const model::History& history, model::Moment moment,
                              std::optional<std::uint64_t> device_bytes, const model::Neighbourhood* neighbourhood);

// The leak behind the last failure; or else a line that added blocks all through the job and never freed them.
std::optional<infer::Growth> find_leak_at_driver(const Profile& profile, const model::DeviceRecording& device,
                                                 const model::History& history,
                                                 const std::vector<OutOfMemory>& failures);

Finding judge_refusals(const Analysis& analysis, const Profile& profile);
std::optional<Finding> judge_leak_at_driver(const Analysis& analysis, const model::Sites& sites,
                                            std::uint64_t device_bytes);

}  // namespace gpuinfo::job::diagnose
