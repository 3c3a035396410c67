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
//
// The run is cut into 64 to 128 stretches with equally many allocations. A site's floor is the least that it held in a
// stretch, which leaves out whatever a step frees again. The site leaks if, over the last 12 stretches or more:
// - its floor rose at least six times, by 1 MiB in all, evenly and without slowing down;
// - it was still rising at the end, or at the last training step, and is above its earlier highs;
// - that lasted a second or six training steps, and was not the set-up of a job that then stopped allocating;
// - its old blocks are still there, where a growing cache of keys and values replaces them;
// - a job that ended by itself had not freed them, unless it was training.
// After a minute of growth, the last two do not matter.
std::optional<SteadyLeak> find_steady_leak(const Profile& profile, const model::DeviceRecording& device,
                                           const model::History& history, const LeakContext& context);

}  // namespace gpuinfo::job::diagnose
