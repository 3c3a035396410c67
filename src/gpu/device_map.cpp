#include <algorithm>
#include <tuple>
#include <utility>

#include <fmt/format.h>

#include "core/units.hpp"
#include "gpu/native.hpp"
#include "gpuinfo/device.hpp"

namespace gpuinfo {
namespace {

void require_device(std::string_view numbering, int wanted, std::size_t count) {
  if (wanted >= 0 && std::cmp_less(wanted, count)) return;
  throw UsageError{fmt::format("No GPU has {} {}.", numbering, wanted),
                   fmt::format("CUDA sees {}.", format_count(count, "GPU"))};
}

}  // namespace

DeviceMap::DeviceMap(std::span<const DeviceProperties> by_ordinal) {
  for (int ordinal = 0; std::cmp_less(ordinal, by_ordinal.size()); ++ordinal) by_rank_.push_back(CudaOrdinal{ordinal});
  const auto merit = [&](CudaOrdinal ordinal) {
    const auto& device = by_ordinal[static_cast<std::size_t>(ordinal)];
    return std::tuple{device.peak_fp32_flops(), device.memory.total_bytes, device.compute_capability, -number(ordinal)};
  };
  std::ranges::sort(by_rank_, std::greater{}, merit);
}

Rank DeviceMap::rank_of(CudaOrdinal ordinal) const {
  require_device("CUDA ordinal", number(ordinal), by_rank_.size());
  return Rank{static_cast<int>(std::ranges::find(by_rank_, ordinal) - by_rank_.begin())};
}

CudaOrdinal DeviceMap::ordinal_of(Rank rank) const {
  require_device("rank", number(rank), by_rank_.size());
  return by_rank_[static_cast<std::size_t>(rank)];
}

int device_count() {
  static const int count = [] {
    int found = 0;
    cuda().device_count(&found);
    if (found == 0) throw NoDeviceError{"CUDA sees no GPU."};
    return found;
  }();
  return count;
}

const DeviceMap& device_map() {
  static const DeviceMap map = [] {
    std::vector<DeviceProperties> devices(static_cast<std::size_t>(device_count()));
    for (int ordinal = 0; auto& device : devices) device = device_properties(CudaOrdinal{ordinal++});
    return DeviceMap{devices};
  }();
  return map;
}

CUdevice native(CudaOrdinal ordinal) {
  require_device("CUDA ordinal", number(ordinal), static_cast<std::size_t>(device_count()));
  CUdevice device = 0;
  cuda().device(&device, number(ordinal));
  return device;
}

}  // namespace gpuinfo
