#include "job/inject/policies/guarded_ranges.hpp"

#include <algorithm>

#include "job/inject/driver.hpp"

namespace gpuinfo::job::inject {
namespace {

constexpr std::size_t guard_page_bytes = std::size_t{2} << 20U;
// cudaMalloc promises this, and a correct program may rely on it.
constexpr std::size_t buffer_alignment = 256;

// A freed range is used again only after so many more frees, or so many more freed bytes.
constexpr std::uint64_t frees_in_quarantine = 256;
constexpr std::uint64_t bytes_in_quarantine = std::uint64_t{1} << 30U;
constexpr std::size_t most_unmapped_ranges = 16'384;

std::size_t rounded_up(std::size_t bytes, std::size_t unit) {
  return (bytes + unit - 1) / unit * unit;
}

CUmemAccessDesc access_for(CUdevice device) {
  CUmemAccessDesc access{.location = {}, .flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  access.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  access.location.id = device;
  return access;
}

// Enabling peer access does not reach mapped memory, so every peer gets it in advance.
bool grant_access(CUdeviceptr start, std::size_t bytes, CUdevice device) {
  int count = 0;
  query::device_count(&count);
  for (CUdevice peer = 0; peer < count; ++peer) {
    const auto access = access_for(peer);
    if (int can_reach = 0; peer != device && query::can_access_peer(&can_reach, peer, device) && can_reach != 0)
      query::set_access(start, bytes, &access, 1);
  }
  const auto access = access_for(device);
  return query::set_access(start, bytes, &access, 1);
}

}  // namespace

GuardedRange* GuardedRanges::allocate(std::size_t bytes, CUdevice device, LaunchNumber finished) {
  std::size_t card_bytes = 0;
  if (!query::total_memory(&card_bytes, device) || bytes > card_bytes) return nullptr;
  const Size size{device, rounded_up(bytes, guard_page_bytes)};
  auto* range = take_freed(size, finished);
  if (range == nullptr) {
    if (!can_spare(size.second - bytes, bytes, device, card_bytes)) return nullptr;
    give_back_freed(finished, peak_live_bytes_ + bytes_in_quarantine);
    range = map_new(size);
  }
  if (range == nullptr && give_back_freed(finished)) range = map_new(size);
  if (range == nullptr) return nullptr;
  const bool keeps_canaries = range->bytes == bytes;
  *range = {.device = device,
            .start = range->start,
            .mapped_bytes = size.second,
            .buffer = range->start + size.second - rounded_up(bytes, buffer_alignment),
            .bytes = bytes,
            .has_tail_canary = keeps_canaries && range->has_tail_canary,
            .intact_after = range->intact_after};
  wasted_bytes_ += size.second - bytes;
  peak_live_bytes_ = std::max(peak_live_bytes_, live_bytes_ += size.second);
  return range;
}

// A hundred thousand small tensors would fill any card with their pages. What they waste stays below a quarter of the
// card, and below what is still free.
bool GuardedRanges::can_spare(std::size_t waste, std::size_t bytes, CUdevice device, std::size_t card_bytes) const {
  if (waste <= bytes / 8) return true;
  const auto free_bytes = free_bytes_on(device).value_or(card_bytes) + idle_bytes_;
  return wasted_bytes_ + waste <= std::min<std::uint64_t>(card_bytes / 4, free_bytes);
}

GuardedRange* GuardedRanges::take_freed(Size size, LaunchNumber finished) {
  const auto alike = reusable_.find(size);
  if (alike == reusable_.end()) return nullptr;
  auto* oldest = freed_.at(*alike->second.begin());
  const bool is_quarantined = free_count_ - oldest->free_number < frees_in_quarantine &&
                              freed_bytes_so_far_ - oldest->freed_bytes_so_far < bytes_in_quarantine;
  if (is_quarantined || oldest->freed_after > finished) return nullptr;
  unlist(*oldest);
  return oldest;
}

GuardedRange* GuardedRanges::map_new(Size size) {
  const auto [device, bytes] = size;
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location = access_for(device).location;
  CUmemGenericAllocationHandle handle = 0;
  if (!query::create_pages(&handle, bytes, &properties, 0)) return nullptr;
  CUdeviceptr start = 0;
  const bool is_mapped =
      query::reserve_addresses(&start, bytes + guard_gap_bytes, 0, 0, 0) && query::map(start, bytes, 0, handle, 0);
  query::release_pages(handle);  // the mapping keeps the memory
  if (is_mapped && grant_access(start, bytes, device)) return &(ranges_[start] = {device, start, bytes});
  if (is_mapped) query::unmap(start, bytes);
  if (start != 0) query::free_addresses(start, bytes + guard_gap_bytes);
  return nullptr;
}

void GuardedRanges::free(GuardedRange& range, LaunchNumber latest) {
  range.is_freed = true;
  range.freed_after = latest;
  range.free_number = ++free_count_;
  range.freed_bytes_so_far = freed_bytes_so_far_ += range.mapped_bytes;
  wasted_bytes_ -= range.mapped_bytes - range.bytes;
  live_bytes_ -= range.mapped_bytes;
  idle_bytes_ += range.mapped_bytes;
  freed_[range.free_number] = &range;
  if (!range.is_in_graph) reusable_[{range.device, range.mapped_bytes}].insert(range.free_number);
}

void GuardedRanges::unlist(const GuardedRange& range) {
  freed_.erase(range.free_number);
  idle_bytes_ -= range.mapped_bytes;
  const auto alike = reusable_.find({range.device, range.mapped_bytes});
  if (alike == reusable_.end()) return;
  alike->second.erase(range.free_number);
  if (alike->second.empty()) reusable_.erase(alike);
}

void GuardedRanges::unmap(GuardedRange& range) {
  if (!range.is_freed || !range.is_mapped) return;
  unlist(range);
  query::unmap(range.start, range.mapped_bytes);
  range.is_mapped = false;
  unmapped_.push_back(range.start);
}

bool GuardedRanges::give_back_freed(LaunchNumber finished, std::uint64_t kept_bytes) {
  const auto before = idle_bytes_;
  while (idle_bytes_ > kept_bytes && freed_.begin()->second->freed_after <= finished) unmap(*freed_.begin()->second);
  for (; unmapped_.size() > most_unmapped_ranges; unmapped_.pop_front())
    query::free_addresses(unmapped_.front(),
                          ranges_.extract(unmapped_.front()).mapped().mapped_bytes + guard_gap_bytes);
  return idle_bytes_ < before;
}

GuardedRange* GuardedRanges::find(CUdeviceptr address) {
  const auto after = ranges_.upper_bound(address);
  auto* range = after != ranges_.begin() ? &std::prev(after)->second : nullptr;
  return range != nullptr && address - range->start < range->mapped_bytes + guard_gap_bytes ? range : nullptr;
}

void GuardedRanges::end_context(CUcontext context) {
  for (auto& [start, range] : ranges_) {
    if (range.owner != context) continue;
    if (!range.is_freed) free(range, 0);
    unmap(range);
  }
}

}  // namespace gpuinfo::job::inject
