#include "node/host/pci_bus.hpp"

#include <fmt/format.h>

#include "core/text.hpp"

namespace gpuinfo::node {
namespace {

std::string pci_file(std::string_view address, std::string_view name) {
  return fmt::format("/sys/bus/pci/devices/{}/{}", address, name);
}

}  // namespace

Reading<std::vector<PciGpu>> read_pci_gpus(const Host& host) {
  const auto names = host.list("/sys/bus/pci/devices");
  if (names.empty()) return Unknown{"sysfs shows no PCI bus here"};
  std::vector<PciGpu> gpus;
  for (const auto& name : names) {
    const auto holds = [&](std::string_view file, std::string_view start) {
      return host.read(pci_file(name, file)).value_or("").starts_with(start);
    };
    const auto address = PciAddress::parse(name);
    if (!address || !holds("vendor", "0x10de") || !holds("class", "0x03")) continue;
    const auto driver = host.read_link(pci_file(name, "driver")).value_or("");
    gpus.push_back({*address, std::string{split(driver, '/').back()}});
  }
  return gpus;
}

Reading<int> read_numa_node(const Host& host, const PciAddress& address) {
  const auto node = to_integer<int>(trim(host.read(pci_file(address.text(), "numa_node")).value_or("")));
  if (!node) return Unknown{"sysfs does not show this GPU"};
  if (*node < 0) return Unknown{"the firmware names no NUMA node"};
  return *node;
}

Reading<std::string> read_local_cpus(const Host& host, const PciAddress& address) {
  return read_numa_node(host, address).map([&](int /*node*/) {
    return std::string{trim(host.read(pci_file(address.text(), "local_cpulist")).value_or(""))};
  });
}

Reading<unsigned> read_slot_width(const Host& host, const PciAddress& address) {
  const auto lanes = to_integer<unsigned>(trim(host.read(pci_file(address.text(), "../max_link_width")).value_or("")));
  if (!lanes || *lanes == 0) return Unknown{"sysfs does not show the GPU's PCIe port"};
  return *lanes;
}

Reading<bool> read_iommu_translates(const Host& host, const PciAddress& address) {
  const auto type = host.read(pci_file(address.text(), "iommu_group/type"));
  if (!type) return Unknown{"sysfs shows no IOMMU, but a virtual machine would hide it"};
  return type->starts_with("DMA");
}

}  // namespace gpuinfo::node
