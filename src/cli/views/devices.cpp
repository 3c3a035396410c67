#include "cli/views/devices.hpp"

#include "cli/views/node.hpp"

namespace gpuinfo::cli {
namespace {

Reading<int> ordinal_of(const node::Gpu& gpu) {
  return gpu.cuda.map([](const node::CudaDevice& device) { return number(device.ordinal); });
}

Reading<int> rank_of(const node::Gpu& gpu) {
  return gpu.cuda.map([](const node::CudaDevice& device) { return number(device.rank); });
}

}  // namespace

Record numbering_row(const node::Gpu& gpu) {
  return overview_row(gpu)
      .add("cuda_ordinal", "CUDA", ordinal_of(gpu))
      .add("rank", "Rank", rank_of(gpu))
      .add("minor_number", "Minor", gpu.id.minor_number)
      .add("pci_address", "PCI address", gpu.id.pci_address.map(&PciAddress::text))
      .add("numa_node", "NUMA", gpu.id.numa_node)
      .add("uuid", "UUID", gpu.id.uuid.map(&Uuid::text))
      .add("name", "Name", gpu.id.name)
      .shortenable();
}

Record numbering_fields(const node::Gpu& gpu, const node::Node& node) {
  const bool undecided = node.cuda_problem && !node.cuda_problem->blames_stack();
  return Record{}
      .add_data("cuda_ordinal", ordinal_of(gpu))
      .add_data("rank", rank_of(gpu))
      .add_data("minor_number", gpu.id.minor_number)
      .add_data("numa_node", gpu.id.numa_node)
      .add_data("visible", undecided ? Reading<bool>{gpu.cuda.unknown()} : Reading<bool>{bool{gpu.cuda}});
}

}  // namespace gpuinfo::cli
