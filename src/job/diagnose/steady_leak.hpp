#pragma once

#include <functional>

#include "job/diagnose/analysis.hpp"

namespace gpuinfo::job::diagnose {

struct LeakContext {
  std::function<bool(model::StackId)> may_leak = [](model::StackId) { return true; };
  std::vector<Seconds> backward_passes{};  // in order
  bool died_of_failure = false;
};

struct SteadyLeak {
  infer::Growth growth{};  // `steps` counts its blocks
  bool is_in_training = false;
};

// Finds the sites whose trend is that of a leak, sums them up, and names the one that grew most.
std::optional<SteadyLeak> find_steady_leak(const Profile& profile, const model::DeviceRecording& device,
                                           const model::History& history, const LeakContext& context);

}  // namespace gpuinfo::job::diagnose
