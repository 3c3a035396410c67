#pragma once

#include "job/diagnose/analysis.hpp"

// Decides whether a device's memory leaks. A run has each stack's trend; a file has only its steps.
namespace gpuinfo::job::diagnose {

// For a source that has only blocks.
std::optional<infer::Growth> find_leak(const Profile& profile, const model::DeviceRecording& device,
                                       const model::History& history, const std::vector<OutOfMemory>& failures);

// If the last failure had no diagnosis and a steady leak holds most of the memory, that becomes its diagnosis.
std::optional<infer::Growth> find_leak(const Profile& profile, const model::DeviceRecording& device,
                                       const infer::Job& job, std::vector<OutOfMemory>& failures);

}  // namespace gpuinfo::job::diagnose
