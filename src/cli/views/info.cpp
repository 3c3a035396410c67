#include "cli/views/info.hpp"

#include <fmt/format.h>

#include "cli/views/node.hpp"
#include "cli/views/readings.hpp"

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

}  // namespace

Record info_row(const node::Gpu& gpu) {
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

Record state_fields(const node::Gpu& gpu, Detail detail) {
  Record fields;
  fields.add_data("compute_capability", gpu.id.compute_capability.map(&ComputeCapability::text))
      .add("memory", "Memory", memory_fields(gpu.memory))
      .shown_at(detail);
  if (!gpu.id.is_mig_instance) {
    fields.add_data("utilization_ratio", gpu.load.utilization_ratio)
        .add_data("temperature_celsius", gpu.load.temperature_celsius)
        .add_data("power_watts", gpu.load.power_watts)
        .add_data("mig_enabled", gpu.id.mig_enabled);
  }
  return fields;
}

}  // namespace gpuinfo::cli
