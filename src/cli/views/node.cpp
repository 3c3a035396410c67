#include "cli/views/node.hpp"

#include <sys/utsname.h>

#include <algorithm>

#include <fmt/format.h>

#include "health/rules.hpp"

namespace gpuinfo::cli {
namespace {

std::string platform() {
  utsname names{};
  uname(&names);
  return fmt::format("{} {}", names.sysname, names.machine);
}

DeviceReport identify(const node::Gpu& gpu) {
  return {index_of(gpu),
          gpu.id.uuid.map(&Uuid::text),
          gpu.id.name,
          gpu.id.pci_address.map(&PciAddress::text),
          {},
          {},
          {},
          gpu.id.serial_number,
          gpu.id.vbios_version};
}

}  // namespace

void add_versions(Report& report, const node::Versions& versions) {
  report.system.add("driver_version", "Driver", versions.driver)
      .add("cuda_driver_version", "CUDA", versions.cuda_driver)
      .add("platform", "Platform", platform());
}

std::string banner(const node::Versions& versions) {
  return fmt::format("gpuinfo {}, driver {}, CUDA {}, {}", report::gpuinfo_version(),
                     versions.driver.value_or("unknown"), versions.cuda_driver.value_or("unknown"), platform());
}

DeviceReport& add_identity(Report& report, const node::Gpu& gpu) {
  return report.devices.emplace_back(identify(gpu));
}

DeviceReport& add_device(Report& report, const node::Gpu& gpu) {
  auto& device = add_identity(report, gpu);
  if (auto check = health::check_problem(gpu)) device.checks.push_back(*std::move(check));
  return device;
}

void add_node(Report& report, const node::Node& node) {
  add_versions(report, node.versions);
  report.error = health::problem_of_all(node.gpus);
  append(report.checks, health::check_libraries(node.nvml_problem, node.cuda_problem));
}

Reading<int> index_of(const node::Gpu& gpu) {
  if (!gpu.id.index) return Unknown{"NVML does not list this GPU"};
  return number(*gpu.id.index);
}

std::string title_of(const node::Gpu& gpu) {
  return identify(gpu).title();
}

Record overview_row(const node::Gpu& gpu) {
  Record row;
  row.add("index", "GPU", index_of(gpu));
  if (gpu.id.is_mig_instance) row.shown_as("mig");
  return row;
}

std::string short_name_of(const node::Gpu& gpu) {
  const auto name = gpu.id.name.value_or("-");
  const auto profile = name.find("MIG ");
  return gpu.id.is_mig_instance && profile != std::string::npos ? name.substr(profile) : name;
}

void note_that_nothing_was_tested(Report& report) {
  report.success = fmt::format("{} answered. No health check was made.", format_count(report.devices.size(), "GPU"));
  report.ends_with_verdict = false;
  report.only_looked = true;
}

Record instance_identity(const node::Gpu& instance) {
  return Record{}.add("uuid", "UUID", instance.id.uuid.map(&Uuid::text)).add("name", "Name", instance.id.name);
}

}  // namespace gpuinfo::cli
