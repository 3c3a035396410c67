#include "gpuinfo/device.hpp"
#include "support/catch.hpp"

namespace gpuinfo {
namespace {

DeviceProperties card(ComputeCapability capability, int processors, std::uint64_t memory_bytes = 1) {
  DeviceProperties device;
  device.compute_capability = capability;
  device.processors = {.count = processors, .clock_hertz = 1e9};
  device.memory.total_bytes = memory_bytes;
  return device;
}

std::vector<int> ordinals_by_rank(const std::vector<DeviceProperties>& devices) {
  const DeviceMap map{devices};
  std::vector<int> ordinals;
  for (int rank = 0; ordinals.size() < devices.size(); ++rank) {
    ordinals.push_back(number(map.ordinal_of(Rank{rank})));
    CHECK(map.rank_of(CudaOrdinal{ordinals.back()}) == Rank{rank});
  }
  return ordinals;
}

}  // namespace

TEST_CASE("rank goes by throughput, memory and capability, and equals keep their order", "[ranking]") {
  CHECK(ordinals_by_rank({card({8, 0}, 108), card({8, 6}, 82)}) == std::vector{1, 0});
  CHECK(ordinals_by_rank({card({9, 0}, 132, 80), card({9, 0}, 132, 141)}) == std::vector{1, 0});
  CHECK(ordinals_by_rank({card({8, 6}, 80), card({8, 9}, 80)}) == std::vector{1, 0});
  CHECK(ordinals_by_rank({card({9, 0}, 132), card({9, 0}, 132), card({9, 0}, 132)}) == std::vector{0, 1, 2});
  CHECK(ordinals_by_rank({card({7, 5}, 40), card({15, 0}, 200)}) == std::vector{1, 0});
  CHECK_THROWS_AS(DeviceMap{std::vector{card({9, 0}, 1)}}.ordinal_of(Rank{1}), UsageError);
}

TEST_CASE("a PCI address has many spellings, and the domain counts", "[ranking]") {
  for (const auto* text : {"0000:3b:00.0", "00000000:3B:00.0", "3b:00.0", "0:3b:0"})
    CHECK(PciAddress::parse(text) == PciAddress{0, 0x3b, 0, 0});
  CHECK(PciAddress::parse("0001:3b:00.0") != PciAddress::parse("0000:3b:00.0"));
  for (const auto* text : {"3b", "0:100:0", "0:3b:0.8", "0:3b:0.0.0", "x:y"}) CHECK_FALSE(PciAddress::parse(text));
}

}  // namespace gpuinfo
