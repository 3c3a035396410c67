#pragma once

#include "job/diagnose/analysis.hpp"

// Decides whether a device's memory leaks. A run has each stack's trend; a file has only its steps.
namespace gpuinfo::job::diagnose {

// For a source that has only blocks.
std::optional<infer::Growth> find_leak(const Profile& profile, const model::DeviceRecording& device,
                                       const model::History& history, const std::vector<OutOfMemory>& failures);

// A steady leak that the steps do not show enters the ledger of the last failure, which is diagnosed again.
std::optional<infer::Growth> find_leak(const Profile& profile, const model::DeviceRecording& device,
                                       const infer::Job& job, std::vector<OutOfMemory>& failures);

}  // namespace gpuinfo::job::diagnose
