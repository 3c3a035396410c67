#include "cli/node_report.hpp"

#include <sys/utsname.h>

#include <algorithm>

#include <fmt/format.h>

namespace gpuinfo::cli {
namespace {

std::string platform() {
  utsname names{};
  uname(&names);
  return fmt::format("{} {}", names.sysname, names.machine);
}

DeviceReport identify(const Gpu& gpu) {
  return {index_of(gpu), gpu.id.uuid.map(&Uuid::text), gpu.id.name, gpu.id.pci_address.map(&PciAddress::text)};
}

bool is_unusable(const Problem& problem) {
  return problem.blames_stack() || problem.kind == ErrorKind::unavailable;
}

const char* check_id_for(const Problem& problem) {
  return problem.blames_gpu() ? "gpu.responsive" : is_unusable(problem) ? "gpu.usable" : "run.finished";
}

}  // namespace

void add_versions(Report& report, const Versions& versions) {
  report.system.add("driver_version", "", versions.driver)
      .add("cuda_driver_version", "", versions.cuda_driver)
      .add("platform", "", platform());
}

std::string banner(const Versions& versions) {
  return fmt::format("gpuinfo {}, driver {}, CUDA {}, {}", gpuinfo_version(), versions.driver.value_or("unknown"),
                     versions.cuda_driver.value_or("unknown"), platform());
}

DeviceReport& add_device(Report& report, const Gpu& gpu) {
  auto& device = report.devices.emplace_back(identify(gpu));
  if (gpu.problem) device.checks.push_back(check_for(check_id_for(*gpu.problem), *gpu.problem));
  return device;
}

std::optional<Problem> problem_of_all(const std::vector<Gpu>& gpus) {
  const bool none_usable = !gpus.empty() && std::ranges::all_of(gpus, [](const Gpu& gpu) {
    return gpu.problem && is_unusable(*gpu.problem);
  });
  return none_usable ? gpus.front().problem : std::nullopt;
}

void add_nvml_check(Report& report, const std::optional<Problem>& nvml_problem) {
  if (!nvml_problem) return;
  const auto& problem = *nvml_problem;
  if (problem.cause == Cause::library_absent) {
    report.checks.push_back(
        {"driver.nvml", CheckStatus::skip, "NVML is not installed, so only what CUDA knows is shown."});
  } else {
    report.checks.push_back(
        {"driver.nvml", CheckStatus::warn, "Only what CUDA knows is shown. " + problem.summary(), problem.remedy});
  }
}

void add_node(Report& report, const Node& node) {
  add_versions(report, node.versions);
  report.error = problem_of_all(node.gpus);
  add_nvml_check(report, node.nvml_problem);
  if (node.cuda_problem) {
    const auto& problem = *node.cuda_problem;
    report.checks.push_back({"driver.cuda", is_unusable(problem) ? CheckStatus::warn : CheckStatus::incomplete,
                             problem.summary(), problem.remedy});
  }
}

Reading<int> index_of(const Gpu& gpu) {
  if (!gpu.id.index) return Unknown{"NVML does not list this GPU"};
  return number(*gpu.id.index);
}

std::string title_of(const Gpu& gpu) {
  return identify(gpu).title();
}

Record overview_row(const Gpu& gpu) {
  Record row;
  row.add("index", "GPU", index_of(gpu));
  if (gpu.id.is_mig_instance) row.shown_as("mig");
  return row;
}

std::string short_name_of(const Gpu& gpu) {
  const auto name = gpu.id.name.value_or("-");
  const auto profile = name.find("MIG ");
  return gpu.id.is_mig_instance && profile != std::string::npos ? name.substr(profile) : name;
}

void note_that_nothing_was_tested(Report& report) {
  report.success = fmt::format("{} answered. No health check was made.", format_count(report.devices.size(), "GPU"));
  report.ends_with_verdict = false;
}

Record instance_identity(const Gpu& instance) {
  return Record{}.add("uuid", "UUID", instance.id.uuid.map(&Uuid::text)).add("name", "Name", instance.id.name);
}

}  // namespace gpuinfo::cli
