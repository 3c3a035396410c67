#include "job/inject/policies/card.hpp"

#include <algorithm>

#include "job/inject/driver.hpp"
#include "job/inject/writer.hpp"

namespace gpuinfo::job::inject {
namespace {

bool has_card() {
  return keeps_ledger() && ring()->policy.card_bytes != no_limit;
}

// A card larger than the GPU can be had only by spilling.
NvmlMemory as_card(std::uint64_t total_bytes, std::uint64_t free_bytes, std::uint64_t bytes_of_job) {
  const auto& policy = ring()->policy;
  const auto total = policy.spills ? policy.card_bytes : std::min(policy.card_bytes, total_bytes);
  const auto room = total - std::min(total, bytes_of_job + policy.withheld_bytes);
  const auto free = total > total_bytes ? room : std::min(room, free_bytes);
  return {total, free, total - free};
}

}  // namespace

bool fits_on_card(Request& request) {
  auto* account = GpuAccount::of(request.device);
  if (account == nullptr) return true;
  auto limit = ring()->policy.card_bytes - ring()->policy.withheld_bytes;
  if (ring()->policy.spills) {
    // Contexts, kernels' code and their stacks cannot spill.
    const auto free = account->free_bytes_of_gpu();
    const auto size = free ? std::min(limit, *free + account->bytes_of_job()) : limit;
    limit = size - std::min(GiB, size / 8);
  }
  request.booking = account->book(request.bytes, request.is_stream_ordered ? Place::driver_pool : Place::gpu, limit);
  if (!request.booking) request.shortage = Shortage::card;
  return request.booking != nullptr;
}

void book_after_the_fact(Request& request) {
  auto* account = GpuAccount::of(request.device);
  if (account == nullptr || request.bytes == 0) return;
  request.booking = account->book(request.bytes, Place::driver_pool, no_limit);
  account->note_growth_of_pool();
  account->tell_of_excess();
}

void shrink_to_card(std::size_t* total_bytes) {
  if (has_card() && total_bytes != nullptr) *total_bytes = as_card(*total_bytes, 0, 0).total;
}

void shrink_to_card(std::size_t* free_bytes, std::size_t* total_bytes) {
  CUdevice device = 0;
  std::size_t real_total = 0;
  auto* account = has_card() && query::current_device(&device) ? GpuAccount::of(device) : nullptr;
  if (account == nullptr || !query::total_memory(&real_total, device)) return;
  const auto card = as_card(real_total, free_bytes != nullptr ? *free_bytes : 0, account->bytes_of_job());
  if (free_bytes != nullptr) *free_bytes = card.free;
  if (total_bytes != nullptr) *total_bytes = card.total;
}

void shrink_to_card(void* nvml_handle, NvmlMemory& memory) {
  if (const auto id = has_card() ? NvmlGpu::id_of(nvml_handle) : std::nullopt)
    memory = as_card(memory.total, memory.free, bytes_of_job_on(*id));
}

void shrink_to_card(void* nvml_handle, NvmlMemoryV2& memory) {
  if (!has_card()) return;
  NvmlMemory card{memory.total - memory.reserved, memory.free, memory.used};
  shrink_to_card(nvml_handle, card);
  memory = {memory.version, card.total, 0, card.free, card.used};
}

void note_managed_memory() {
  constinit static std::atomic<bool> has_told{false};
  if (has_card()) tell_of_gap_in_card(has_told, "The job used managed memory, which the driver moves as it sees fit.");
}

}  // namespace gpuinfo::job::inject
