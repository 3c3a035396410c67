// Start-up, devices and contexts.

#include <algorithm>
#include <charconv>
#include <cstring>
#include <list>
#include <mutex>
#include <sstream>

#include <fmt/format.h>

#include "libraries/cuda.hpp"
#include "libraries/memory.hpp"
#include "libraries/peers.hpp"
#include "libraries/queue.hpp"

namespace standin {
namespace {

// Plain pointers, since the program's own thread-local objects call the driver as their thread ends.
thread_local CUcontext current = nullptr;
thread_local CUcontext below_current = nullptr;
bool initialized = false;

std::list<CUctx_st>& contexts() {
  static auto& all = *new std::list<CUctx_st>;
  return all;
}

CUctx_st* current_if_alive() {
  const auto found = std::ranges::find_if(contexts(), [](const CUctx_st& each) { return &each == current; });
  return found == contexts().end() ? nullptr : &*found;
}

// In CUDA's own order: the fastest first, and the rest by bus.
std::vector<Device> all_devices() {
  std::vector<Device> found;
  for (int index = 0; const auto& gpu : scenario().gpus) {
    const auto& card = gpu.card;
    const auto add = [&](const std::string& uuid, const std::string& name, std::uint64_t total, std::uint64_t taken) {
      found.push_back({index, uuid, name, total,
                       gpu.has("overcommit") ? card.offered_bytes : std::min(card.offered_bytes, total - taken)});
    };
    if (!card.mig && !is_lost(index))
      add(card.uuid, card.name, card.total_bytes - card.reserved_bytes,
          bytes_held(card.processes) + card.unattributed_bytes - card.spilled_bytes);
    for (std::size_t i = 0; const auto& instance : card.instances)
      add(instance_uuid(card, i++), instance.name, instance.total_bytes, bytes_held(instance.processes));
    ++index;
  }
  const char* order = std::getenv("CUDA_DEVICE_ORDER");
  if (found.empty() || (order != nullptr && std::string_view{order} == "PCI_BUS_ID")) return found;
  const auto fastest =
      std::ranges::max_element(found, {}, [](const Device& each) { return each.simulated().card.multiprocessors; });
  std::rotate(found.begin(), fastest, fastest + 1);
  return found;
}

// Reads CUDA_VISIBLE_DEVICES as driver 580 does: an invalid entry ends the list, and a repeated entry voids all of it.
std::vector<Device> masked(const std::vector<Device>& all, const std::string& mask) {
  std::vector<Device> visible;
  std::istringstream entries{mask};
  for (std::string entry; std::getline(entries >> std::ws, entry, ',');) {
    std::size_t index = all.size();
    if (entry.starts_with("GPU-") || entry.starts_with("MIG-")) {
      const auto fits = [&](const Device& each) {
        return strncasecmp(each.uuid.c_str(), entry.c_str(), entry.size()) == 0;
      };
      if (std::ranges::count_if(all, fits) == 1)
        index = static_cast<std::size_t>(std::ranges::find_if(all, fits) - all.begin());
    } else {
      std::from_chars(entry.data(), entry.data() + entry.size(), index);
    }
    if (index >= all.size()) break;
    if (std::ranges::count(visible, all[index].uuid, &Device::uuid) > 0) throw Failure{CUDA_ERROR_INVALID_DEVICE};
    visible.push_back(all[index]);
  }
  return visible;
}

void init(unsigned /*flags*/) {
  if (initialized) return;
  auto found = all_devices();
  const auto instance = std::ranges::find_if(found, [](const Device& each) { return each.uuid.starts_with("MIG-"); });
  if (const char* mask = std::getenv("CUDA_VISIBLE_DEVICES")) {
    found = masked(found, mask);
  } else if (instance != found.end()) {
    found = {*instance};
  }
  if (found.empty()) throw Failure{CUDA_ERROR_NO_DEVICE};
  devices() = found;
  initialized = true;
}

Device& device_at(CUdevice ordinal) {
  if (!initialized) misuse("a device was used before cuInit");
  if (ordinal < 0 || std::cmp_greater_equal(ordinal, devices().size())) throw Failure{CUDA_ERROR_INVALID_DEVICE};
  return devices()[static_cast<std::size_t>(ordinal)];
}

void get_attribute(int* value, CUdevice_attribute attribute, CUdevice ordinal) {
  const auto& gpu = device_at(ordinal).simulated();
  const auto& card = gpu.card;
  const auto pci = [&](std::size_t start) { return std::stoi(card.pci_address.substr(start), nullptr, 16); };
  const auto has = [&](const char* feature) { return gpu.has(feature) ? 1 : 0; };
  const std::map<CUdevice_attribute, int> values{
      {CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID, pci(0)},
      {CU_DEVICE_ATTRIBUTE_PCI_BUS_ID, pci(5)},
      {CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID, pci(8)},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, card.major},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, card.minor},
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, card.multiprocessors},
      {CU_DEVICE_ATTRIBUTE_CLOCK_RATE, card.clock_megahertz * 1000},
      {CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, card.memory_clock_megahertz * 1000},
      {CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, card.memory_bus_bits},
      {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, card.l2_bytes},
      {CU_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT, card.copy_engines},
      {CU_DEVICE_ATTRIBUTE_INTEGRATED, has("integrated")},
      {CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT, has("watchdog")},
      {CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, has("virtual_memory")},
      {CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, has("memory_pools")},
      {CU_DEVICE_ATTRIBUTE_WARP_SIZE, 32},
      {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, 2048},
      {CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR, 32},
      {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1024},
      {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X, 1024},
      {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y, 1024},
      {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z, 64},
      {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, 2147483647},
      {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y, 65535},
      {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z, 65535},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, 49152},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 65536},
      {CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO, 2},
      {CU_DEVICE_ATTRIBUTE_CONCURRENT_KERNELS, 1},
      {CU_DEVICE_ATTRIBUTE_STREAM_PRIORITIES_SUPPORTED, 1},
      {CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING, 1}};
  *value = values.contains(attribute) ? values.at(attribute) : 0;
}

void get_uuid(CUuuid* uuid, CUdevice ordinal) {
  auto digits = device_at(ordinal).uuid.substr(4);
  std::erase(digits, '-');
  for (std::size_t i = 0; auto& byte : uuid->bytes)
    byte = static_cast<char>(std::stoi(digits.substr(2 * i++, 2), nullptr, 16));
}

CUcontext new_context(Device& device) {
  const int mode = sensors(device.gpu).compute_mode;
  if (mode == 2 || (mode == 3 && !device.simulated().card.processes.empty()))
    throw Failure{CUDA_ERROR_DEVICE_UNAVAILABLE};
  note_context(device.uuid, true);
  device.context_bytes = std::max(device.context_bytes, device.simulated().card.context_bytes);
  device.tell_nvml();
  return &contexts().emplace_back(CUctx_st{&device});
}

void destroy_context(CUcontext context) {
  const auto found = std::ranges::find_if(contexts(), [&](const CUctx_st& each) { return &each == context; });
  if (found == contexts().end()) misuse("a context was destroyed twice");
  drop_work_of(*context);
  // Leaks are not reported under injected faults, since the call that failed may have been a free.
  if (!context->resources.empty() && is_in_gpuinfo() && scenario().driver.faults.empty() &&
      context->sticky_error == CUDA_SUCCESS) {
    misuse(fmt::format("a context was destroyed with a live {}", context->resources.begin()->second));
  }
  if (!is_in_gpuinfo()) free_allocations_of(*context);
  if (current == context) current = nullptr;
  auto* device = context->device;
  contexts().erase(found);
  const bool has_another = std::ranges::count(contexts(), device, &CUctx_st::device) > 0;
  if (!has_another && std::exchange(device->context_bytes, 0) > 0) device->tell_nvml();
  note_context(device->uuid, has_another);
}

void retain_primary(CUcontext* context, CUdevice ordinal) {
  auto& device = device_at(ordinal);
  if (device.primary_retains == 0) device.primary = new_context(device);
  ++device.primary_retains;
  *context = device.primary;
}

void release_primary(CUdevice ordinal) {
  auto& device = device_at(ordinal);
  if (--device.primary_retains <= 0) destroy_context(std::exchange(device.primary, nullptr));
}

void get_primary_state(CUdevice ordinal, unsigned* flags, int* is_active) {
  *flags = 0;
  *is_active = device_at(ordinal).primary_retains > 0 ? 1 : 0;
}

void set_current(CUcontext context) {
  current = context;
}

void pop_current(CUcontext* context) {
  *context = &current_context();
  current = std::exchange(below_current, nullptr);
}

void get_error_name(CUresult result, const char** name) {
  static const std::map<CUresult, const char*> names{{CUDA_ERROR_OUT_OF_MEMORY, "CUDA_ERROR_OUT_OF_MEMORY"},
                                                     {CUDA_ERROR_NO_DEVICE, "CUDA_ERROR_NO_DEVICE"},
                                                     {CUDA_ERROR_ILLEGAL_ADDRESS, "CUDA_ERROR_ILLEGAL_ADDRESS"},
                                                     {CUDA_ERROR_UNKNOWN, "CUDA_ERROR_UNKNOWN"}};
  *name = names.contains(result) ? names.at(result) : nullptr;
}

void get_driver_version(int* version) {
  *version = scenario().driver.cuda_version;
}
void get_count(int* count) {
  *count = static_cast<int>(devices().size());
}
void get_device(CUdevice* device, int ordinal) {
  *device = static_cast<int>(&device_at(ordinal) - devices().data());
}
void get_name(char* name, int capacity, CUdevice ordinal) {
  device_at(ordinal).name.copy(name, static_cast<std::size_t>(capacity));
}
void get_total_memory(std::size_t* bytes, CUdevice ordinal) {
  *bytes = device_at(ordinal).total_bytes;
}
void create_context(CUcontext* context, unsigned /*flags*/, CUdevice ordinal) {
  *context = new_context(device_at(ordinal));
  below_current = std::exchange(current, *context);
}
void get_current(CUcontext* context) {
  *context = current;
}
void get_context_device(CUdevice* device) {
  *device = static_cast<int>(current_context().device - devices().data());
}
void enable_peer_access(CUcontext peer, unsigned /*flags*/) {
  auto& context = current_context();
  if (!can_access_peer(*context.device, *peer->device)) throw Failure{CUDA_ERROR_PEER_ACCESS_UNSUPPORTED};
  if (!context.peers.insert(peer->device).second) throw Failure{CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED};
}
void get_peer_access(int* possible, CUdevice from, CUdevice to) {
  *possible = can_access_peer(device_at(from), device_at(to)) ? 1 : 0;
}

}  // namespace

std::vector<Device>& devices() {
  static auto& visible = *new std::vector<Device>;
  return visible;
}

CUctx_st& current_context() {
  auto* context = current_if_alive();
  if (context == nullptr) throw Failure{CUDA_ERROR_INVALID_CONTEXT};
  return *context;
}

CUctx_st& owner_of(const void* resource, const char* kind) {
  for (auto& context : contexts()) {
    if (context.resources.contains(resource)) return context;
  }
  misuse(fmt::format("a {} was used that does not exist, or no longer", kind));
}

void forget(const void* resource, const char* kind) {
  owner_of(resource, kind).resources.erase(resource);
}

CUresult enter(const char* name, const std::function<void()>& call) {
  static std::mutex mutex;
  std::unique_lock lock{mutex};
  const auto* context = current_if_alive();
  const int gpu = context != nullptr ? context->device->gpu : devices().size() == 1 ? devices().front().gpu : -1;
  const std::string_view function{name};
  const bool survives_errors = function.starts_with("cuCtx")
                                   ? function != "cuCtxSynchronize"
                                   : function.starts_with("cuDevice") || function.starts_with("cuGet");
  if (context != nullptr && context->sticky_error != CUDA_SUCCESS && !survives_errors) return context->sticky_error;
  try {
    // Contexts on different GPUs are made side by side, so their delays overlap.
    const bool overlaps = function == "cuDevicePrimaryCtxRetain";
    if (overlaps) lock.unlock();
    const int fault = apply_faults(name, gpu);
    if (overlaps) lock.lock();
    if (fault != 0) throw Failure{static_cast<CUresult>(fault)};
    call();
    return CUDA_SUCCESS;
  } catch (const Failure& failure) {
    return failure.result;
  }
}

Exports device_exports() {
  return {EXPORT(cuInit, 2000, init),
          EXPORT(cuDriverGetVersion, 2020, get_driver_version),
          EXPORT(cuGetErrorName, 6000, get_error_name),
          EXPORT(cuDeviceGetCount, 2000, get_count),
          EXPORT(cuDeviceGet, 2000, get_device),
          EXPORT(cuDeviceGetName, 2000, get_name),
          EXPORT(cuDeviceGetUuid, 11040, get_uuid),
          EXPORT(cuDeviceTotalMem, 3020, get_total_memory),
          EXPORT(cuDeviceGetAttribute, 2000, get_attribute),
          EXPORT(cuDevicePrimaryCtxRetain, 7000, retain_primary),
          EXPORT(cuDevicePrimaryCtxRelease, 11000, release_primary),
          EXPORT(cuDevicePrimaryCtxGetState, 7000, get_primary_state),
          EXPORT(cuCtxCreate, 3020, create_context),
          EXPORT(cuCtxDestroy, 4000, destroy_context),
          EXPORT(cuCtxGetCurrent, 4000, get_current),
          EXPORT(cuCtxSetCurrent, 4000, set_current),
          EXPORT(cuCtxPopCurrent, 4000, pop_current),
          EXPORT(cuCtxGetDevice, 2000, get_context_device),
          EXPORT(cuDeviceCanAccessPeer, 4000, get_peer_access),
          EXPORT(cuCtxEnablePeerAccess, 4000, enable_peer_access)};
}

}  // namespace standin
