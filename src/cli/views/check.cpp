#include "cli/views/check.hpp"

#include "cli/views/bench.hpp"
#include "cli/views/burn.hpp"
#include "cli/views/memtest.hpp"
#include "cli/views/node.hpp"
#include "cli/views/readings.hpp"

namespace gpuinfo::cli {

Record counter_fields(const node::Gpu& gpu) {
  const auto& health = gpu.health;
  return Record{}
      .add_data("vbios_version", gpu.details.vbios_version)
      .add("memory", "Memory", memory_fields(gpu.memory))
      .shown_at(Detail::page)
      .add("ecc", "ECC", ecc_fields(gpu.details.ecc))
      .shown_at(Detail::page)
      .add("power", "Power and cooling", power_fields(gpu.details.power))
      .shown_at(Detail::page)
      .add_data("health", Record{}
                              .add_data("temperature_celsius", health.temperature_celsius)
                              .add_data("remapped_row_count", health.rows.map(&node::RowRemapping::count))
                              .add_data("retired_page_count", health.retired_pages.map(&node::RetiredPages::count))
                              .add_data("pcie_replay_count", health.pcie_replays)
                              .add_data("nvlink_count", health.nvlinks.map(&node::NvLinks::present))
                              .add_data("nvlink_recovery_count", health.nvlinks.and_then(&node::NvLinks::recoveries))
                              .add_data("nvlink_crc_error_count", health.nvlinks.and_then(&node::NvLinks::crc_errors))
                              .add_data("nvlink_replay_count", health.nvlinks.and_then(&node::NvLinks::replays))
                              .add_data("active_nvlink_count", health.nvlinks.map(&node::NvLinks::active)));
}

Record load_fields(const load::GpuRun<check::LoadResult>& run, const check::Options& options) {
  Record fields;
  if (run.result && run.result->memory) {
    const auto& memory = *run.result->memory;
    fields.add("memtest", "Memory test", memtest_fields(memory, options.memory_test(), run.gpu))
        .shown_at(summary_if(memory.outcome.error_count > 0));
  }
  if (run.result && run.result->burn) {
    const auto& burn = *run.result->burn;
    fields.add("burn", "Burn", burn_fields(burn)).shown_at(summary_if(burn.findings.error_count > 0));
  }
  if (run.result && run.result->benchmarks) fields.append(benchmark_fields(*run.result->benchmarks), Detail::verbose);
  add_conditions(fields, run.watch,
                 {.has_charts = !run.result || !run.result->burn || run.result->burn->timeline.series.empty()});
  return fields;
}

Record summary_row(const check::GpuVerdict& verdict) {
  const auto* run = verdict.run;
  auto row = overview_row(verdict.gpu).add("name", "Name", short_name_of(verdict.gpu)).shortenable();
  row.add("temperature_celsius", "Temp",
          run != nullptr && run->watch.conditions ? run->watch.conditions->telemetry.whole().celsius.peak()
                                                  : verdict.gpu.health.temperature_celsius);
  if (run != nullptr && run->result) {
    const auto& load = *run->result;
    if (load.memory) row.add("tested_bytes", "Tested", load.memory->coverage.tested_bytes);
    for (const auto& figure : load.benchmarks ? load.benchmarks->figures : std::vector<bench::Figure>{}) {
      if (figure.valid() && figure.name == "memory.copy") row.add("bytes_per_second", "Copy rate", figure.value);
      if (figure.valid() && figure.name == "host_to_device.pinned") row.add("bytes_per_second", "Upload", figure.value);
    }
  }
  return row.add("status", "Status",
                 verdict.hidden && verdict.status == CheckStatus::pass ? "hidden" : report::name_of(verdict.status));
}

}  // namespace gpuinfo::cli
