// The sources that grow one address range.

#include <algorithm>
#include <map>

#include "core/units.hpp"
#include "gpu/native.hpp"
#include "gpu/virtual_memory.hpp"
#include "gpuinfo/device.hpp"
#include "gpuinfo/memory_source.hpp"

namespace gpuinfo {
namespace {

// Spare addresses let the range grow at its end even after collection has left holes in it.
constexpr std::size_t addresses_per_byte = 4;

// Places extents in a range: after the highest if there is room, or else in the first hole that fits.
class RangeSource : public MemorySource {
 public:
  RangeSource(Extent range, std::size_t page_bytes) : range_{range}, page_bytes_{page_bytes} {}

  [[nodiscard]] Traits traits() const final { return {.granularity = page_bytes_, .extents_join = true}; }

  [[nodiscard]] std::uintptr_t next_address(std::size_t bytes) const final {
    const auto top = ends_.empty() ? range_.address : ends_.rbegin()->second;
    if (range_.end() - top >= bytes) return top;
    auto hole = range_.address;
    for (const auto& [start, end] : ends_) {
      if (start - hole >= bytes) return hole;
      hole = end;
    }
    return 0;
  }

  std::vector<Extent> acquire(std::size_t bytes) final {
    const Extent whole{next_address(bytes), bytes};
    // What exceeds the whole device is refused at once, not after taking all that others might need.
    if (whole.address == 0 || bytes > range_.bytes / addresses_per_byte) return {};
    std::vector<Extent> extents;
    const auto undo = [&] {
      for (const auto& extent : extents) release(extent);
    };
    try {
      for (auto address = whole.address; address < whole.end(); address = extents.back().end()) {
        const Extent extent{address, std::min(whole.end() - address, round_up(largest_extent, page_bytes_))};
        if (!back(extent)) {
          undo();
          return {};
        }
        extents.push_back(extent);
        ends_.emplace(extent.address, extent.end());
      }
    } catch (...) {
      undo();
      throw;
    }
    return extents;
  }

  void release(Extent extent) noexcept final {
    unback(extent);
    ends_.erase(extent.address);
  }

 private:
  // False if there is no memory to put behind the addresses.
  virtual bool back(Extent extent) = 0;
  virtual void unback(Extent extent) noexcept = 0;

  Extent range_;
  std::size_t page_bytes_;
  std::map<std::uintptr_t, std::uintptr_t> ends_;  // by start
};

class DeviceRange final : public RangeSource {
 public:
  explicit DeviceRange(AddressRange addresses)
      : RangeSource{addresses.extent(), addresses.page_bytes()}, addresses_{std::move(addresses)} {}

 private:
  bool back(Extent extent) override {
    const auto pages = addresses_.create_pages(extent.bytes);
    return pages && addresses_.map(*pages, extent);
  }
  void unback(Extent extent) noexcept override { addresses_.unmap(extent); }

  AddressRange addresses_;
};

class ImaginaryRange final : public RangeSource {
 public:
  ImaginaryRange() : RangeSource{{1024 * GiB, GiB * 16 * 1024}, usual_page_bytes} {}

 private:
  bool back(Extent /*extent*/) override { return true; }
  void unback(Extent /*extent*/) noexcept override {}
};

}  // namespace

std::unique_ptr<MemorySource> device_memory_source() {
  auto addresses = AddressRange::reserve(addresses_per_byte * memory_info().total_bytes);
  if (!addresses) return chunked_device_memory_source();
  return std::make_unique<DeviceRange>(*std::move(addresses));
}

std::unique_ptr<MemorySource> imaginary_memory_source() {
  return std::make_unique<ImaginaryRange>();
}

}  // namespace gpuinfo
