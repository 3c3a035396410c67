#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <memory>
#include <thread>

#include "libraries/memory.hpp"
#include "libraries/peers.hpp"
#include "libraries/queue.hpp"

namespace standin {
namespace {

constexpr std::size_t page_bytes = 2 * MiB;

// A piece of a card's memory, which lives while a handle or a mapping refers to it. Its offset on the card is the
// amount that was already allocated.
struct Physical {
  Physical(Device& owner, std::size_t size, bool on_host = false)
      : device{owner}, bytes{size}, offset{owner.allocated_bytes}, is_on_host{on_host} {
    if (is_on_host) return;
    const auto& gpu = owner.simulated();
    if (!gpu.has("overcommit") && size + gpu.card.withheld_bytes + offset > owner.offered_bytes)
      throw Failure{CUDA_ERROR_OUT_OF_MEMORY};
    owner.allocated_bytes += size;
    note_allocated(owner.gpu, owner.allocated_bytes);
    owner.tell_nvml();
  }
  Physical(const Physical&) = delete;
  Physical& operator=(const Physical&) = delete;
  ~Physical() {  // NOLINT(bugprone-exception-escape): the scenario was read before any memory was allocated
    // Under leaks_memory, only mapped memory leaks, so that alloc-test has enough left to reach its leak check.
    if (!is_on_host && (file < 0 || !device.simulated().suffers("leaks_memory"))) device.allocated_bytes -= bytes;
    if (file >= 0) close(file);
    device.tell_nvml();
  }

  Device& device;
  std::size_t bytes;
  std::uint64_t offset;
  bool is_on_host;
  int file = -1;  // so that it can be mapped twice
};

struct Mapping {
  std::size_t bytes;
  std::shared_ptr<Physical> physical;  // none for pinned memory
};

std::map<CUdeviceptr, Mapping>& mappings() {
  static auto& all = *new std::map<CUdeviceptr, Mapping>;
  return all;
}

char* pointer(CUdeviceptr address) {
  return reinterpret_cast<char*>(address);  // NOLINT(performance-no-int-to-ptr)
}

const std::pair<const CUdeviceptr, Mapping>* mapping_at(CUdeviceptr address) {
  const auto after = mappings().upper_bound(address);
  return after != mappings().begin() && address < std::prev(after)->first + std::prev(after)->second.bytes
             ? &*std::prev(after)
             : nullptr;
}

CUdeviceptr map_pages(std::size_t bytes, int protection) {
  const void* pages = mmap(nullptr, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) throw Failure{CUDA_ERROR_OUT_OF_MEMORY};
  return reinterpret_cast<CUdeviceptr>(pages);
}

CUdeviceptr allocate_mapping(std::size_t bytes, bool pinned) {
  auto& context = current_context();
  if (bytes == 0) throw Failure{CUDA_ERROR_INVALID_VALUE};
  auto physical = pinned ? nullptr : std::make_shared<Physical>(*context.device, bytes);
  const auto address = map_pages(bytes, PROT_READ | PROT_WRITE);
  mappings().emplace(address, Mapping{bytes, std::move(physical)});
  context.add(pointer(address), "allocation");
  return address;
}

void free_mapping(CUdeviceptr address) {
  wait_for_all(owner_of(pointer(address), "allocation"));
  forget(pointer(address), "allocation");
  munmap(pointer(address), mappings().extract(address).mapped().bytes);
}

void get_info(std::size_t* free_bytes, std::size_t* total_bytes) {
  const auto& device = *current_context().device;
  *free_bytes = device.offered_bytes - std::min(device.allocated_bytes, device.offered_bytes);
  *total_bytes = device.total_bytes;
}

void get_range(CUdeviceptr* start, std::size_t* bytes, CUdeviceptr address) {
  if (device_holding(address) == nullptr) throw Failure{CUDA_ERROR_NOT_FOUND};
  std::tie(*start, *bytes) = std::pair{mapping_at(address)->first, mapping_at(address)->second.bytes};
}

const char* defect_of_copies(const Device* source, const Device* target) {
  if (source == nullptr) return "corrupts_uploads";
  if (target == nullptr) return "corrupts_downloads";
  return target != source ? "corrupts_peer_copies" : "";
}

void copy(CUdeviceptr to, CUdeviceptr from, std::size_t bytes, CUstream handle) {
  auto& stream = stream_for(handle);
  const auto& gpu = gpu_of(stream);
  const auto* target = device_holding(to);
  const auto* source = device_holding(from);
  const bool between_gpus = source != nullptr && target != nullptr && source != target;
  const double link_seconds = between_gpus
                                  ? peer_seconds(*source, *target, static_cast<double>(bytes),
                                                 reaches(*stream.context, *source) && reaches(*stream.context, *target))
                                  : pcie_seconds(gpu, static_cast<double>(bytes));
  const auto engine = source == nullptr ? Engine::upload : target != source ? Engine::download : Engine::kernel;
  const bool corrupts = (bytes >= MiB || between_gpus) && gpu.suffers(defect_of_copies(source, target));
  const bool is_dropped = between_gpus && target->simulated().suffers("drops_peer_writes");

  // As in CUDA, a copy from pageable memory is staged at once, and a copy to pageable memory blocks until it is done.
  const auto staged = mapping_at(from) == nullptr ? std::make_shared<std::string>(pointer(from), bytes) : nullptr;
  const bool to_ordinary = mapping_at(to) == nullptr;
  const auto run = [=] {
    if (!staged) require_addressable(pointer(from), bytes);
    if (!to_ordinary) require_addressable(pointer(to), bytes);
    if (!is_dropped) std::memmove(pointer(to), staged ? staged->data() : pointer(from), bytes);
    if (corrupts) pointer(to)[bytes / 2] ^= 1;
  };
  const auto task = enqueue(
      stream,
      {run, engine, engine == Engine::kernel ? memory_seconds(gpu, 2.0 * static_cast<double>(bytes)) : link_seconds});
  if (to_ordinary || (staged && bytes >= MiB)) wait_for(task);
  // Pageable copies are timed by the host's clock, so they must really take as long as the link would.
  if ((to_ordinary || staged) && bytes >= 4096)
    std::this_thread::sleep_for(std::chrono::duration<double>{link_seconds});
}

void fill(CUdeviceptr address, unsigned char value, std::size_t bytes, CUstream handle) {
  const auto run = [=] {
    require_addressable(pointer(address), bytes);
    std::memset(pointer(address), value, bytes);
  };
  enqueue(stream_for(handle), {run, Engine::kernel});
}

using Handle = std::shared_ptr<Physical>;

Handle* handle_for(CUmemGenericAllocationHandle number) {
  owner_of(pointer(number), "memory handle");
  return reinterpret_cast<Handle*>(pointer(number));
}

void create_pages(CUmemGenericAllocationHandle* number, std::size_t bytes, const CUmemAllocationProp* properties,
                  unsigned long long /*flags*/) {
  if (bytes % page_bytes != 0) throw Failure{CUDA_ERROR_INVALID_VALUE};
  auto& context = current_context();
  constexpr unsigned fabric_handle = 8;
  if (static_cast<unsigned>(properties->requestedHandleTypes) == fabric_handle) throw Failure{CUDA_ERROR_NOT_PERMITTED};
  auto physical =
      std::make_shared<Physical>(*context.device, bytes, properties->location.type != CU_MEM_LOCATION_TYPE_DEVICE);
  physical->file = memfd_create("simulated-gpu", MFD_CLOEXEC);
  if (ftruncate(physical->file, static_cast<off_t>(bytes)) != 0) throw Failure{CUDA_ERROR_OUT_OF_MEMORY};
  auto* handle = new Handle{std::move(physical)};
  context.add(handle, "memory handle");
  *number = reinterpret_cast<CUmemGenericAllocationHandle>(handle);
}

void release_pages(CUmemGenericAllocationHandle number) {
  const std::unique_ptr<Handle> handle{handle_for(number)};
  forget(handle.get(), "memory handle");
}

void map(CUdeviceptr address, std::size_t bytes, std::size_t /*offset*/, CUmemGenericAllocationHandle number,
         unsigned long long /*flags*/) {
  const auto& physical = *handle_for(number);
  if (mapping_at(address) != nullptr || bytes != physical->bytes) throw Failure{CUDA_ERROR_INVALID_VALUE};
  if (mmap(pointer(address), bytes, PROT_NONE, MAP_SHARED | MAP_FIXED, physical->file, 0) == MAP_FAILED)
    throw Failure{CUDA_ERROR_OUT_OF_MEMORY};
  mappings().emplace(address, Mapping{bytes, physical});
  current_context().add(pointer(address) + 1, "mapping");
}

// Unmapping does not wait for the GPU, so queued work that uses the memory will crash.
void unmap(CUdeviceptr address, std::size_t bytes) {
  forget(pointer(address) + 1, "mapping");
  if (mappings().extract(address).mapped().bytes != bytes) misuse("a part of a mapping was unmapped");
  if (mmap(pointer(address), bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0) ==
      MAP_FAILED)
    throw Failure{CUDA_ERROR_UNKNOWN};
}

void reserve_addresses(CUdeviceptr* address, std::size_t bytes, std::size_t /*alignment*/, CUdeviceptr /*hint*/,
                       unsigned long long /*flags*/) {
  auto& context = current_context();
  context.add(pointer(*address = map_pages(bytes, PROT_NONE)), "address range");
}

void free_addresses(CUdeviceptr address, std::size_t bytes) {
  forget(pointer(address), "address range");
  munmap(pointer(address), bytes);
}

std::uint64_t most_allocated_bytes = 0;

void allocate(CUdeviceptr* address, std::size_t bytes) {
  *address = allocate_mapping(bytes, false);
}
void allocate_managed(CUdeviceptr* address, std::size_t bytes, unsigned /*flags*/) {
  allocate(address, bytes);
}
void allocate_pitched(CUdeviceptr* address, std::size_t* pitch, std::size_t width, std::size_t height,
                      unsigned /*element*/) {
  *pitch = (width + 511) / 512 * 512;
  allocate(address, *pitch * height);
}
void allocate_pinned(void** address, std::size_t bytes, unsigned /*flags*/) {
  *address = pointer(allocate_mapping(bytes, true));
}
void free_pinned(void* address) {
  free_mapping(reinterpret_cast<CUdeviceptr>(address));
}
void free_async(CUdeviceptr address, CUstream /*stream*/) {
  free_mapping(address);
}
void allocate_async(CUdeviceptr* address, std::size_t bytes, CUstream /*stream*/) {
  allocate(address, bytes);
  most_allocated_bytes = std::max(most_allocated_bytes, current_context().device->allocated_bytes);
}
void default_pool(CUmemoryPool* pool, CUdevice /*device*/) {
  *pool = nullptr;
}
void get_pool_attribute(CUmemoryPool /*pool*/, CUmemPool_attribute /*attribute*/, void* value) {
  *static_cast<cuuint64_t*>(value) = most_allocated_bytes;
}
void set_pool_attribute(CUmemoryPool /*pool*/, CUmemPool_attribute /*attribute*/, void* /*value*/) {}
void trim_pool(CUmemoryPool /*pool*/, std::size_t /*bytes*/) {}
void get_granularity(std::size_t* bytes, const CUmemAllocationProp* /*properties*/,
                     CUmemAllocationGranularity_flags /*flags*/) {
  *bytes = page_bytes;
}
void set_access(CUdeviceptr address, std::size_t bytes, const CUmemAccessDesc* /*access*/, std::size_t /*count*/) {
  mprotect(pointer(address), bytes, PROT_READ | PROT_WRITE);
}

}  // namespace

void free_allocations_of(CUctx_st& context) {
  for (const auto& [resource, kind] : context.resources) {
    if (std::string_view{kind} != "allocation") continue;
    const auto address = reinterpret_cast<CUdeviceptr>(resource);
    munmap(pointer(address), mappings().extract(address).mapped().bytes);
  }
}

const Device* device_holding(CUdeviceptr address) {
  const auto* mapping = mapping_at(address);
  return mapping != nullptr && mapping->second.physical ? &mapping->second.physical->device : nullptr;
}

void require_addressable(const void* start, std::size_t bytes) {
  for (auto address = reinterpret_cast<CUdeviceptr>(start), end = address + bytes; address < end;) {
    const auto* mapping = mapping_at(address);
    if (mapping == nullptr) throw Failure{CUDA_ERROR_ILLEGAL_ADDRESS, address};
    address = mapping->first + mapping->second.bytes;
  }
}

void apply_stuck_bits(const Device& device) {
  for (const auto& stuck : device.simulated().card.stuck_bits) {
    for (const auto& [address, mapping] : mappings()) {
      const auto& physical = mapping.physical;
      if (!physical || &physical->device != &device || stuck.offset - physical->offset >= physical->bytes) continue;
      auto& byte = pointer(address)[stuck.offset - physical->offset + (stuck.bit / 8)];
      const int mask = 1 << (stuck.bit % 8);
      byte = static_cast<char>(stuck.value ? byte | mask : byte & ~mask);
    }
  }
}

double memory_seconds(const Gpu& gpu, double bytes) {
  return bytes / (2e6 * std::max(gpu.card.memory_clock_megahertz, 1U) * gpu.card.memory_bus_bits / 8 *
                  gpu.card.memory_efficiency);
}

Exports memory_exports() {
  return {EXPORT(cuMemGetInfo, 3020, get_info),
          EXPORT(cuMemAlloc, 3020, allocate),
          EXPORT(cuMemAllocManaged, 6000, allocate_managed),
          EXPORT(cuMemAllocPitch, 3020, allocate_pitched),
          EXPORT(cuMemFree, 3020, free_mapping),
          EXPORT(cuMemGetAddressRange, 3020, get_range),
          EXPORT(cuMemHostAlloc, 2020, allocate_pinned),
          EXPORT(cuMemFreeHost, 2000, free_pinned),
          EXPORT(cuMemcpyAsync, 4000, copy),
          EXPORT(cuMemsetD8Async, 3020, fill),
          EXPORT(cuMemAllocAsync, 11020, allocate_async),
          EXPORT(cuMemFreeAsync, 11020, free_async),
          EXPORT(cuDeviceGetDefaultMemPool, 11020, default_pool),
          EXPORT(cuMemPoolGetAttribute, 11020, get_pool_attribute),
          EXPORT(cuMemPoolSetAttribute, 11020, set_pool_attribute),
          EXPORT(cuMemPoolTrimTo, 11020, trim_pool),
          EXPORT(cuMemGetAllocationGranularity, 10020, get_granularity),
          EXPORT(cuMemAddressReserve, 10020, reserve_addresses),
          EXPORT(cuMemAddressFree, 10020, free_addresses),
          EXPORT(cuMemCreate, 10020, create_pages),
          EXPORT(cuMemRelease, 10020, release_pages),
          EXPORT(cuMemMap, 10020, map),
          EXPORT(cuMemUnmap, 10020, unmap),
          EXPORT(cuMemSetAccess, 10020, set_access)};
}

}  // namespace standin
