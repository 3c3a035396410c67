#include "cli/views/topology.hpp"

#include <fmt/format.h>

#include "cli/views/node.hpp"
#include "core/checks/others.hpp"

namespace gpuinfo::cli {
namespace {

Record legend() {
  return Record{}
      .show("NV#", "# NVLinks, direct or through NVSwitches")
      .show("PIX", "PCIe, through at most one switch")
      .show("PXB", "PCIe, through several switches")
      .show("PHB", "PCIe, through a CPU's host bridge")
      .show("NODE", "PCIe, between host bridges of one NUMA node")
      .show("SYS", "PCIe, and the interconnect between NUMA nodes");
}

Record connection_row(const node::Gpu& peer, const node::Connection& connection) {
  return Record{}
      .add_data("peer", index_of(peer))
      .add_data("path", connection.name())
      .add_data("nvlink_count", connection.nvlinks)
      .add_data("through_nvswitch", connection.nvlinks.map([&](unsigned) { return connection.through_switch; }))
      .add_data("pcie_path", connection.pcie_path.map([](node::PciePath path) { return node::name_of(path); }));
}

}  // namespace

void add_topology(Report& report, const node::Node& node, const node::Topology& topology) {
  report.overview = {};
  std::optional<Unknown> failure;
  for (std::size_t i = 0; i < node.gpus.size(); ++i) {
    const auto& [cpus, numa_nodes, own_numa_node, connections] = topology.gpus[i];
    auto row = overview_row(node.gpus[i]);
    Table peers{.identified_by = {"peer"}};
    for (std::size_t other = 0; other < node.gpus.size(); ++other) {
      const auto path = other == i ? Reading<std::string>{"X"} : connections[other].name();
      row.add("path", fmt::format("GPU{}", index_of(node.gpus[other]).value_or(-1)), path);
      if (other != i) peers.rows.push_back(connection_row(node.gpus[other], connections[other]));
      if (!failure) failure = first_failure(path, cpus, numa_nodes);
    }
    const auto affinities = Record{}
                                .add("cpu_affinity", "CPUs", cpus)
                                .add("numa_affinity", "NUMA", numa_nodes)
                                .add("memory_numa_node", "GPU's NUMA", own_numa_node)
                                .shown_if(own_numa_node);
    report.overview.rows.push_back(row.append(affinities));
    report.devices.at(i).body.add_data("topology", Record{affinities}.add_data("connections", peers));
  }
  if (node.gpus.size() > 1) report.body.show(untitled, legend());

  if (topology.problem) {
    report.checks.push_back(check_for(checks::devices_topology, *topology.problem));
  } else if (failure) {
    report.checks.push_back(not_checked(checks::devices_topology, *failure));
  }
}

}  // namespace gpuinfo::cli
