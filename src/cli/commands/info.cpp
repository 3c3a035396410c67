#include <fmt/format.h>

#include "cli/commands.hpp"
#include "cli/invocation.hpp"
#include "cli/views/info_details.hpp"
#include "cli/views/node.hpp"
#include "cli/views/readings.hpp"
#include "health/rules.hpp"

namespace gpuinfo::cli {
namespace {

std::string memory_cell(const node::MemoryUse& memory) {
  if (!memory.total_bytes) return "-";
  const auto total = *memory.total_bytes;
  const auto figure = [&](std::uint64_t bytes) {
    return fmt::format("{:.{}f}", ratio(bytes, GiB), total < 100 * GiB ? 1 : 0);
  };
  const auto* unit = memory.shared_with_host ? "GiB shared" : "GiB";
  if (!memory.used_bytes) return fmt::format("{} {}", figure(total), unit);
  return fmt::format("{:>4}/{} {}", figure(*memory.used_bytes), figure(total), unit);
}

std::string fault_cell(const Problem& problem) {
  return problem.kind == ErrorKind::hang ? "hung" : "lost";
}

Record row_for(const node::Gpu& gpu) {
  const bool is_gone = gpu.problem && gpu.problem->blames_gpu();
  auto row = overview_row(gpu).add("name", "Name", short_name_of(gpu)).shortenable();
  row.add("memory", "Memory", is_gone ? fault_cell(*gpu.problem) : memory_cell(gpu.memory));
  if (!is_gone && gpu.memory.used_bytes && gpu.memory.total_bytes)
    row.with_meter(ratio(*gpu.memory.used_bytes, *gpu.memory.total_bytes), 8);
  return row.add("utilization_ratio", "Util", gpu.load.utilization_ratio)
      .add("temperature_celsius", "Temp", gpu.load.temperature_celsius)
      .add("power_watts", "Power", gpu.load.power_watts)
      .add("compute_capability", "CC", gpu.id.compute_capability.map(&ComputeCapability::text));
}

Record fields_of(const node::Gpu& gpu, Detail detail) {
  Record fields;
  fields.add("compute_capability", "", gpu.id.compute_capability.map(&ComputeCapability::text))
      .add("memory", "Memory", memory_fields(gpu.memory))
      .shown_at(detail);
  if (!gpu.id.is_mig_instance) {
    fields.add("utilization_ratio", "", gpu.load.utilization_ratio)
        .add("temperature_celsius", "", gpu.load.temperature_celsius)
        .add("power_watts", "", gpu.load.power_watts)
        .add("mig_enabled", "", gpu.id.mig_enabled);
  }
  return fields;
}

void run_info(const Invocation& invocation, Report& report) {
  const bool verbose = invocation.verbose;
  const auto node = node::survey(
      invocation.scope,
      {.memory = true, .load = true, .modes = verbose, .details = verbose, .faults = true, .cuda = verbose});
  add_node(report, node);
  report.banner = banner(node.versions);
  report.overview.width_in_a_pipe = 80;

  for (const auto& gpu : node.gpus) {
    const auto fault = gpu.problem ? std::nullopt : health::check_at_a_glance(gpu);
    report.overview.rows.push_back(fault ? row_for(gpu).add("", "Health", "FAULT") : row_for(gpu));
    for (const auto& instance : gpu.instances) report.overview.rows.push_back(row_for(instance));
    auto& device = add_device(report, gpu);
    if (fault) device.checks.push_back(*fault);
    auto& body = device.body;
    if (verbose) body.add("", "UUID", gpu.id.uuid.map(&Uuid::text));
    body.append(fields_of(gpu, Detail::verbose));
    if (verbose) body.append(hardware_details(gpu)).append(cuda_details(gpu));

    Table instances{.identified_by = {"uuid"}};
    for (const auto& instance : gpu.instances) {
      auto& row = instances.rows.emplace_back(instance_identity(instance).append(fields_of(instance, Detail::data)));
      if (verbose) row.append(cuda_details(instance));
      if (verbose && instance.cuda) body.add("", title_of(instance), cuda_details(instance));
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
