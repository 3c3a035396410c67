#include "cli/commands/doctor_report.hpp"

#include "cli/node_report.hpp"

namespace gpuinfo::cli {
namespace {

Record stack_fields(const doctor::Facts& facts) {
  return Record{}
      .add("kernel_module_version", "", facts.module_version)
      .add("cuda_library", "", facts.cuda_library.map(&doctor::Library::path))
      .add("nvml_library", "", facts.nvml_library.map(&doctor::Library::path))
      .add("in_container", "", facts.in_container)
      .add("in_wsl", "", facts.in_wsl)
      .add("variables", "", List{{facts.variables.begin(), facts.variables.end()}});
}

}  // namespace

void add_diagnosis(Report& report, const Scope& scope, doctor::Trial trial, const std::vector<Gpu>& targets) {
  if (!trial.problem) trial.problem = problem_of_all(targets);
  const auto facts = doctor::gather_facts(scope);
  const auto diagnosis = doctor::diagnose(facts, trial);
  report.body.add("stack", "", stack_fields(facts));
  report.checks.insert(report.checks.begin(), diagnosis.layers.begin(), diagnosis.layers.end());
  report.error = diagnosis.first_broken ? diagnosis.first_broken : trial.problem;
  report.error_is_among_checks = true;
}

}  // namespace gpuinfo::cli
