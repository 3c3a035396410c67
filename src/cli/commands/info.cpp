
#include "cli/views/info.hpp"

#include "cli/commands.hpp"
#include "cli/invocation.hpp"
#include "cli/views/info_details.hpp"
#include "cli/views/node.hpp"
#include "health/rules.hpp"

namespace gpuinfo::cli {
namespace {

void run_info(const Invocation& invocation, Report& report) {
  const bool verbose = invocation.verbose;
  const auto node = node::survey(
      invocation.scope,
      {.memory = true, .load = true, .modes = verbose, .details = verbose, .faults = true, .cuda = verbose});
  add_node(report, node);
  report.banner = banner(node.versions);

  for (const auto& gpu : node.gpus) {
    const auto fault = gpu.problem ? std::nullopt : health::check_at_a_glance(gpu);
    report.overview.rows.push_back(fault ? info_row(gpu).show("Health", "FAULT") : info_row(gpu));
    for (const auto& instance : gpu.instances) report.overview.rows.push_back(info_row(instance));
    auto& device = add_device(report, gpu);
    if (fault) device.checks.push_back(*fault);
    auto& body = device.body;
    if (verbose) body.show("UUID", gpu.id.uuid.map(&Uuid::text));
    body.append(state_fields(gpu, Detail::verbose));
    if (verbose) body.append(hardware_details(gpu)).append(cuda_details(gpu));

    Table instances{.identified_by = {"uuid"}};
    for (const auto& instance : gpu.instances) {
      auto& row =
          instances.rows.emplace_back(instance_identity(instance).append(state_fields(instance, Detail::hidden)));
      if (verbose) row.append(cuda_details(instance));
      if (verbose && instance.cuda) body.show(title_of(instance), cuda_details(instance));
    }
    body.add("mig_instances", "MIG instances", instances).shown_at(Detail::verbose);
  }
  note_that_nothing_was_tested(report);
}

}  // namespace

Command info_command() {
  return {"info",
          "Show the GPUs and their state (the default)",
          "Shows each GPU's memory, utilisation, temperature and power, without running anything on it, and marks any "
          "GPU whose counters show a fault. With -v it adds clocks, ECC, the PCIe link, power limits, modes, and "
          "CUDA's limits and features.",
          {},
          {{"info -v -d 0", "Everything about GPU 0"}, {"--json", "All GPUs, for a script"}},
          run_info};
}

}  // namespace gpuinfo::cli
