#include "cli/views/doctor.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "cli/commands.hpp"
#include "cli/invocation.hpp"
#include "cli/views/node.hpp"

namespace gpuinfo::cli {
namespace {

struct DoctorSettings {
  std::optional<std::string> kernel_log_file;
};

void run_doctor(const DoctorSettings& settings, const Invocation& invocation, Report& report) {
  const auto found = doctor::examine(invocation.scope, settings.kernel_log_file);
  report.body.add_data("stack", stack_fields(found.facts));
  add_runs(report, load::NodeRun<std::vector<Check>>{found.versions, found.gpus}, {},
           [](DeviceReport& device, const auto& each) { append(device.checks, *each.result); });
  report.checks = found.checks;
  report.error = found.error;
  report.error_is_among_checks = true;
  report.success = fmt::format("CUDA works on {}.", format_count(found.gpus.size(), "GPU"));
}

}  // namespace

Command doctor_command() {
  auto settings = std::make_shared<DoctorSettings>();
  return {"doctor",
          "Find out why CUDA does not work",
          "Checks each layer that CUDA depends on: the PCI bus, the kernel module, the device files, the libraries and "
          "the environment. It then launches a kernel and verifies the result. The report names the first broken "
          "layer, and says how to fix it.",
          {file("--kernel-log",
                "To explain a missing GPU, read saved output of dmesg or journalctl -k instead of the live kernel log",
                settings->kernel_log_file)},
          {{"doctor", "Why does CUDA not work?"}, {"doctor --json", "Collect the details for a bug report"}},
          with_settings(settings, run_doctor)};
}

}  // namespace gpuinfo::cli
