#include "cli/views/kernel.hpp"

#include <algorithm>

#include "core/text.hpp"

namespace gpuinfo::cli {
namespace {

Table array_table(const std::vector<kernel::ArrayReport>& arrays) {
  Table table{.identified_by = {"name"}};
  for (const auto& [parameter, count, inside, outside, summary] : arrays) {
    auto& row = table.rows.emplace_back()
                    .add("name", "Array", parameter.name)
                    .add("type", "Type", name_of(parameter.type))
                    .add_data("const", parameter.is_const)
                    .add("elements", "Elements", count)
                    .add("changed_elements", "Changed", inside.count)
                    .add("minimum", "Min", summary.least)
                    .add("maximum", "Max", summary.most)
                    .add("mean", "Mean", summary.mean)
                    .add("not_finite_elements", "NaN/Inf", summary.not_finite)
                    .shown_if(summary.not_finite > 0)
                    .add("first_values", "First", List{{summary.first_values.begin(), summary.first_values.end()}})
                    .shortenable()
                    .add_data("out_of_bounds_elements", outside.count);
    if (outside.count > 0) row.add_data("first_out_of_bounds_index", outside.first_index);
  }
  return table;
}

}  // namespace

void add_log(Report& report, const std::string& log) {
  report.body.add_data("compiler_log", log);
  if (log.empty()) return;
  picture::Listing listing;
  for (const auto line : split(log, '\n')) {
    std::ranges::replace(listing.lines.emplace_back(line.substr(0, line.find_last_not_of('\r') + 1)), '\t', ' ');
  }
  report.body.draw(untitled, {listing});
}

Record kernel_fields(const kernel::Result& result, const kernel::Options& options) {
  const auto used = result.resources.value_or(KernelResources{});
  const auto time =
      result.time ? Reading{*result.time} : Reading<load::Measurement>{Unknown{"the kernel did not finish"}};
  return Record{}
      .add("name", "Kernel", options.name)
      .add("registers", "Registers per thread", used.registers)
      .add("static_shared_bytes", "Static shared memory", used.static_shared_bytes)
      .add("dynamic_shared_bytes", "Dynamic shared memory", options.launch.shared_bytes)
      .add("local_bytes", "Local memory per thread", used.local_bytes)
      .add("occupancy_ratio", "Occupancy", result.occupancy_ratio)
      .add("median_seconds", "Median time", time.map(&load::Measurement::median))
      .add_data("noise_ratio", time.map(&load::Measurement::noise_ratio))
      .add("samples", "Timed launches", time.map(&load::Measurement::samples))
      .add("arrays", "Arrays after one launch", array_table(result.arrays));
}

}  // namespace gpuinfo::cli
