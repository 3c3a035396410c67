// Turns a GPU or a library that could not be used into a check.

#include <algorithm>

#include "core/checks/any_command.hpp"
#include "health/finding.hpp"
#include "health/rules.hpp"

namespace gpuinfo::health {
namespace {

bool is_unusable(const Problem& problem) {
  return problem.blames_stack() || problem.kind == ErrorKind::unavailable;
}

}  // namespace

std::optional<Check> check_problem(const node::Gpu& gpu) {
  if (!gpu.problem) return std::nullopt;
  if (gpu.withheld)
    return Check{checks::gpu_usable, skip,
                 "The GPU was not checked: this process may not open it, and CUDA_VISIBLE_DEVICES leaves it out."};
  const auto& problem = *gpu.problem;
  return check_for(problem.blames_gpu()   ? checks::gpu_responsive
                   : is_unusable(problem) ? checks::gpu_usable
                                          : checks::run_finished,
                   problem);
}

std::optional<Problem> problem_of_all(const std::vector<node::Gpu>& gpus) {
  const bool none_usable = !gpus.empty() && std::ranges::all_of(gpus, [](const node::Gpu& gpu) {
    return gpu.problem && is_unusable(*gpu.problem);
  });
  return none_usable ? gpus.front().problem : std::nullopt;
}

std::vector<Check> check_libraries(const std::optional<Problem>& nvml_problem,
                                   const std::optional<Problem>& cuda_problem) {
  std::vector<Check> checks;
  if (nvml_problem && nvml_problem->cause == Cause::library_absent) {
    checks.push_back(
        {checks::driver_nvml, skip, "NVML is not installed, so only the values that CUDA reports are shown."});
  } else if (nvml_problem) {
    checks.push_back({checks::driver_nvml, warn,
                      "NVML failed, so only the values that CUDA reports are shown. " + nvml_problem->summary(),
                      nvml_problem->remedy});
  }
  if (cuda_problem)
    checks.push_back({checks::driver_cuda, is_unusable(*cuda_problem) ? warn : incomplete, cuda_problem->summary(),
                      cuda_problem->remedy});
  return checks;
}

}  // namespace gpuinfo::health
