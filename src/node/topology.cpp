#include "node/topology.hpp"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "core/text.hpp"
#include "node/nvml/device.hpp"

namespace gpuinfo::node {
namespace {

// Where one GPU's active NVLinks lead.
struct LinkEnds {
  unsigned to_switches = 0;
  std::vector<PciAddress> to_gpus{};  // one for each link
};

Reading<LinkEnds> read_link_ends(const NvmlDevice& device) {
  const auto links = device.nvlinks();
  if (!links) return links.failed() ? Reading<LinkEnds>{links.unknown()} : LinkEnds{};
  LinkEnds ends;
  for (const auto& link : *links) {
    if (!link.active) continue;
    const auto type = ask<nvml::LinkEnd>(device.nvml().nvlink_remote_type, device.handle(), link.number);
    if (!type) return type.unknown();
    if (type.is(nvml::LinkEnd::nvswitch)) {
      ++ends.to_switches;
      continue;
    }
    const auto address = ask<nvml::PciInfo>(device.nvml().nvlink_remote_address, device.handle(), link.number);
    if (!address) return address.unknown();
    ends.to_gpus.push_back(address_in(*address));
  }
  return ends;
}

PciePath to_path(nvml::CommonAncestor ancestor) {
  using enum nvml::CommonAncestor;
  if (ancestor <= one_switch) return PciePath::one_switch;
  if (ancestor <= several_switches) return PciePath::several_switches;
  if (ancestor <= host_bridge) return PciePath::host_bridge;
  return ancestor <= numa_node ? PciePath::numa_node : PciePath::system;
}

// Enough for 8,192 CPUs.
using BitMask = std::array<std::uint64_t, 128>;

std::string ranges_of(const BitMask& mask) {
  const auto has = [&](std::size_t bit) {
    return bit < mask.size() * 64 && (mask.at(bit / 64) >> (bit % 64) & 1U) != 0;
  };
  std::vector<std::string> ranges;
  for (std::size_t bit = 0; bit < mask.size() * 64; ++bit) {
    if (!has(bit)) continue;
    const auto first = bit;
    while (has(bit + 1)) ++bit;
    ranges.push_back(first == bit ? std::to_string(first) : fmt::format("{}-{}", first, bit));
  }
  return join(ranges, ",");
}

template <class Function, class... Scope>
Reading<std::string> ask_affinity(const Function& function, const NvmlDevice& device, Scope... scope) {
  BitMask mask{};
  if (auto unknown = refusal(function.name(), function.attempt(device.handle(), mask.size(), mask.data(), scope...)))
    return *std::move(unknown);
  if (mask == BitMask{}) return Unknown{"the firmware reports no affinity"};
  return ranges_of(mask);
}

void read_and_send(const Node& node, const process::Channel& channel) {
  const driver::Nvml nvml;
  std::vector<Reading<NvmlDevice>> devices;
  devices.reserve(node.gpus.size());
  for (const auto& gpu : node.gpus)
    devices.push_back(gpu.problem || !gpu.id.index ? Unknown{"NVML cannot read that GPU"}
                                                   : Reading{NvmlDevice{nvml, *gpu.id.index}});
  const auto connections = read_connections(devices);
  constexpr unsigned numa_scope = 0;
  for (std::size_t i = 0; i < devices.size(); ++i) {
    const auto& device = devices[i];
    channel.send(GpuTopology{
        device.and_then([&](const NvmlDevice& each) { return ask_affinity(nvml.cpu_affinity, each); }),
        device.and_then([&](const NvmlDevice& each) { return ask_affinity(nvml.memory_affinity, each, numa_scope); }),
        device.and_then([&](const NvmlDevice& each) { return ask<unsigned>(nvml.own_numa_node, each.handle()); }),
        connections[i]});
  }
}

}  // namespace

std::string name_of(PciePath path) {
  return std::array{"PIX", "PXB", "PHB", "NODE", "SYS"}.at(static_cast<std::size_t>(path));
}

Reading<std::string> Connection::name() const {
  if (!nvlinks) return nvlinks.unknown();
  if (*nvlinks > 0) return fmt::format("NV{}", *nvlinks);
  return pcie_path.map([](PciePath path) { return name_of(path); });
}

std::vector<std::vector<Connection>> read_connections(const std::vector<Reading<NvmlDevice>>& devices) {
  std::vector<Reading<LinkEnds>> ends;
  std::vector<Reading<PciAddress>> addresses;
  for (const auto& device : devices) {
    ends.push_back(device.and_then(read_link_ends));
    addresses.push_back(device.and_then(&NvmlDevice::pci_address));
  }
  std::vector connections(devices.size(), std::vector<Connection>(devices.size()));
  for (std::size_t a = 0; a < devices.size(); ++a) {
    for (std::size_t b = a + 1; b < devices.size(); ++b) {
      auto& connection = connections[a][b];
      if (const auto unknown = first_unknown(ends[a], ends[b], addresses[b])) {
        connection.nvlinks = *unknown;
      } else {
        const auto switched = std::min(ends[a]->to_switches, ends[b]->to_switches);
        connection = {switched + static_cast<unsigned>(std::ranges::count(ends[a]->to_gpus, *addresses[b])),
                      switched > 0};
      }
      const auto unopened = first_unknown(devices[a], devices[b]);
      connection.pcie_path = unopened ? *unopened
                                      : ask<nvml::CommonAncestor>(devices[a]->nvml().common_ancestor,
                                                                  devices[a]->handle(), devices[b]->handle())
                                            .map(to_path);
      connections[b][a] = connection;
    }
  }
  return connections;
}

Topology read_topology(const Node& node, const Scope& scope) {
  Topology topology{{}, node.nvml_problem};
  if (!node.nvml_problem) {
    process::Supervisor supervisor{scope.deadlines};
    const auto& job = supervisor.start(
        [&](const process::Channel& channel) { read_and_send(node, channel); },
        [&](std::string_view message) { topology.gpus.push_back(process::wire::decode<GpuTopology>(message)); });
    supervisor.run_to_end();
    topology.problem = job.problem();
  }
  topology.gpus.resize(node.gpus.size(), {.connections = std::vector<Connection>(node.gpus.size())});
  return topology;
}

}  // namespace gpuinfo::node
