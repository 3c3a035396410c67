#pragma once

#include <string>
#include <vector>

#include "cli/report_types.hpp"
#include "cli/views/conditions.hpp"
#include "load/harness.hpp"
#include "node/gpu.hpp"

// The parts of a report that several commands share.
namespace gpuinfo::cli {

void add_versions(Report& report, const node::Versions& versions);

// "gpuinfo 0.1.0, driver 580.178.04, CUDA 13.0, Linux x86_64"
std::string banner(const node::Versions& versions);

// Adds a device with only the GPU's identity: index, UUID, name and so on.
DeviceReport& add_identity(Report& report, const node::Gpu& gpu);
// Like add_identity, but also adds a check for the GPU's problem, if it has one.
DeviceReport& add_device(Report& report, const node::Gpu& gpu);

void add_node(Report& report, const node::Node& node);

// Adds a device for each GPU of a load. `add_result` adds the command's own results. The conditions that the harness
// recorded, and the harness's checks, follow them.
template <class Result, class AddResult>
void add_runs(Report& report, const load::NodeRun<Result>& run, ConditionsShown shown, const AddResult& add_result) {
  add_node(report, {run.versions, load::gpus_of(run.gpus), run.nvml_problem});
  for (const auto& each : run.gpus) {
    auto& device = add_device(report, each.gpu);
    add_result(device, each);
    add_conditions(device.body, each.watch, shown);
    append(device.checks, each.watch.checks);
  }
}

Reading<int> index_of(const node::Gpu& gpu);
std::string title_of(const node::Gpu& gpu);

// The first cell of a GPU's row in an overview. A MIG instance shows "mig", since its row follows its parent's.
Record overview_row(const node::Gpu& gpu);

// The GPU's name, or for a MIG instance only its profile, such as "MIG 1g.10gb".
std::string short_name_of(const node::Gpu& gpu);

// For commands that only read state. The verdict says that nothing was tested, and the table leaves it out.
void note_that_nothing_was_tested(Report& report);

Record instance_identity(const node::Gpu& instance);

}  // namespace gpuinfo::cli
