#include <algorithm>
#include <array>

#include "core/checks/doctor.hpp"
#include "core/remedies.hpp"
#include "diagnostics/doctor/doctor.hpp"
#include "health/log_rules.hpp"
#include "health/rules.hpp"

namespace gpuinfo::doctor {
namespace {

Check check_compute_mode(const node::Gpu& gpu) {
  const auto id = checks::doctor_compute_mode;
  if (!gpu.modes.compute) return not_checked(id, gpu.modes.compute.unknown());
  if (*gpu.modes.compute == node::ComputeMode::prohibited) {
    return {id, CheckStatus::incomplete, "The compute mode prohibits every context.",
            remedies::or_tell_provider("As root, allow contexts with nvidia-smi -c DEFAULT.")};
  }
  return {id, CheckStatus::pass,
          *gpu.modes.compute == node::ComputeMode::shared ? "Any number of processes may use the GPU."
                                                          : "One process at a time may use the GPU."};
}

load::GpuRun<std::vector<Check>> judge_gpu(const load::GpuRun<Check>& run, const node::Node& node,
                                           bool stack_is_broken) {
  auto gpu = run.gpu;
  if (stack_is_broken && gpu.problem && gpu.problem->blames_stack()) gpu.problem.reset();  // the layers explain it
  std::vector<Check> checks;
  const auto listed =
      std::ranges::find_if(node.gpus, [&](const node::Gpu& each) { return each.id.index == gpu.id.index; });
  if (listed != node.gpus.end() && !listed->problem) checks.push_back(check_compute_mode(*listed));
  if (run.result) checks.push_back(*run.result);
  return {gpu, checks, run.watch};
}

// These layers see only that the driver has no GPU. The kernel log says why.
void prefer_remedy_of(const Check& explanation, std::vector<Check>& layers, Problem& error) {
  const std::array symptoms{checks::doctor_pci, checks::doctor_kernel_module, checks::doctor_device_files,
                            checks::doctor_cuda};
  for (auto& layer : layers) {
    if (layer.status == CheckStatus::incomplete && std::ranges::count(symptoms, layer.id) > 0)
      layer.remedy = error.remedy = explanation.remedy;
  }
}

}  // namespace

Examination examine(const node::Scope& scope, const std::optional<std::string>& kernel_log_file) {
  const auto log = kernel_log_file ? node::read_saved_kernel_log(*kernel_log_file) : node::read_kernel_log(scope.host);
  node::Node node;
  load::NodeRun<Check> run;
  Trial trial;
  try {
    node = node::survey(scope, load::with_load_topics({.modes = true, .fabric = true}));
    run = load::run_load<Check>(
        scope, load::choose_targets(node, scope.selection),
        [](const load::TargetGpu& target, const load::Publish<Check>& publish) { publish(try_launch(target)); });
  } catch (const Error& error) {
    if (!error.problem().blames_stack()) throw;
    trial.problem = error.problem();
  }
  trial.gpus = node.gpus;
  trial.targets = load::gpus_of(run.gpus);
  trial.worked = std::ranges::any_of(run.gpus, [](const auto& each) { return each.result.has_value(); });

  auto facts = gather_facts(scope);
  auto [checks, error] = diagnose(facts, trial);
  append(checks, health::check_libraries(node.nvml_problem));
  if (!error && scope.selection.is_all()) {
    const auto count = health::check_gpu_count(health::count_gpus(node, scope.host, {}));
    if (count.status > CheckStatus::pass) checks.push_back(count);
  }
  if (log) {
    const auto explanations =
        health::explain_missing_gpus(*log, {.gpus = node.gpus, .all_selected = scope.selection.is_all()});
    if (error && node.gpus.empty() && !explanations.empty()) prefer_remedy_of(explanations.front(), checks, *error);
    append(checks, explanations);
  }
  Examination examination{node.versions, std::move(facts), error, std::move(checks), {}};
  for (const auto& each : run.gpus) examination.gpus.push_back(judge_gpu(each, node, error.has_value()));
  return examination;
}

}  // namespace gpuinfo::doctor
