// A job for the tests of `run`: scripted_job WAY STEP...
//
// WAY is how it finds the driver: dlsym, lookup (as the CUDA runtime does), or linked. Sizes are in KiB.

#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include <cuda.h>

namespace {

std::string way;

void* find(const char* name, const char* suffix) {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  if (library == nullptr) std::exit(70);
  if (way == "dlsym") return dlsym(library, (std::string{name} + suffix).c_str());
  using LookUp = CUresult(const char*, void**, int, cuuint64_t, int*);
  void* found = nullptr;
  reinterpret_cast<LookUp*>(dlsym(library, "cuGetProcAddress_v2"))("cuGetProcAddress", &found, 12000, 0, nullptr);
  reinterpret_cast<LookUp*>(found)(name, &found, 12000, 0, nullptr);
  return found;
}

#ifdef LINKED
#define DRIVER(name, suffix) \
  (way == "linked" ? &name##suffix : reinterpret_cast<decltype(&name##suffix)>(find(#name, #suffix)))
#else
#define DRIVER(name, suffix) reinterpret_cast<decltype(&name##suffix)>(find(#name, #suffix))
#endif

CUcontext context = nullptr;
std::vector<CUdeviceptr> held;

void use_gpu(std::size_t ordinal) {
  DRIVER(cuInit, )(0);
  if (DRIVER(cuDevicePrimaryCtxRetain, )(&context, static_cast<int>(ordinal)) != CUDA_SUCCESS) std::exit(71);
  DRIVER(cuCtxSetCurrent, )(context);
}

// The tests look for these two names and their lines.
[[gnu::noinline]] void load_weights(std::size_t bytes) {
  CUdeviceptr address = 0;
  if (DRIVER(cuMemAlloc, _v2)(&address, bytes) == CUDA_SUCCESS) held.push_back(address);  // weights
}

[[gnu::noinline]] void use_scratch(std::size_t bytes, std::size_t times) {
  auto* allocate = DRIVER(cuMemAlloc, _v2);
  auto* release = DRIVER(cuMemFree, _v2);
  for (std::size_t i = 0; i < times; ++i) {
    if (CUdeviceptr address = 0; allocate(&address, bytes) == CUDA_SUCCESS) release(address);  // scratch
  }
}

// The handle goes at once, and the memory stays for as long as it is mapped.
void map_pages(std::size_t bytes) {
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
  CUmemGenericAllocationHandle handle = 0;
  if (DRIVER(cuMemCreate, )(&handle, bytes, &properties, 0) != CUDA_SUCCESS) return;
  DRIVER(cuMemAddressReserve, )(&held.emplace_back(), bytes, 0, 0, 0);
  DRIVER(cuMemMap, )(held.back(), bytes, 0, handle, 0);
  const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  DRIVER(cuMemSetAccess, )(held.back(), bytes, &access, 1);
  DRIVER(cuMemRelease, )(handle);
}

// In KiB: the size by cuDeviceTotalMem, and then the size and the free memory by cuMemGetInfo and by both of NVML's
// calls.
void print_sizes() {
  std::size_t size = 0;
  std::size_t free = 0;
  std::size_t total = 0;
  DRIVER(cuDeviceTotalMem, _v2)(&size, 0);
  DRIVER(cuMemGetInfo, _v2)(&free, &total);
  void* nvml = dlopen("libnvidia-ml.so.1", RTLD_NOW);
  void* handle = nullptr;
  std::array<std::size_t, 3> first{};
  std::array<std::size_t, 5> second{0x02000028};
  reinterpret_cast<int (*)()>(dlsym(nvml, "nvmlInit_v2"))();
  reinterpret_cast<int (*)(unsigned, void**)>(dlsym(nvml, "nvmlDeviceGetHandleByIndex_v2"))(0, &handle);
  reinterpret_cast<int (*)(void*, void*)>(dlsym(nvml, "nvmlDeviceGetMemoryInfo"))(handle, first.data());
  reinterpret_cast<int (*)(void*, void*)>(dlsym(nvml, "nvmlDeviceGetMemoryInfo_v2"))(handle, second.data());
  for (const auto bytes : {size, total, free, first[0], first[1], second[1], second[3]})
    std::printf("%zu ", bytes >> 10U);
  std::fflush(stdout);
}

// Ends the job with 1 unless it holds that many blocks, each of which keeps what is written to it.
void require_blocks(std::size_t count) {
  std::erase(held, 0);
  for (const auto address : held) *std::bit_cast<volatile CUdeviceptr*>(address) = address;
  if (held.size() != count) std::exit(1);
}

void ask_for_fabric_handle(std::size_t bytes) {
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.requestedHandleTypes = std::bit_cast<CUmemAllocationHandleType>(8);
  properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
  CUmemGenericAllocationHandle handle = 0;
  std::printf("%d", DRIVER(cuMemCreate, )(&handle, bytes, &properties, 0));
}

void churn_in_threads(std::size_t count) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (std::size_t i = 0; i < count; ++i) {
    threads.emplace_back([] {
      DRIVER(cuCtxSetCurrent, )(context);
      use_scratch(1024, 2000);
      CUdeviceptr kept = 0;
      DRIVER(cuMemAlloc, _v2)(&kept, 1 << 20U);
    });
  }
}

void pause_for(std::size_t milliseconds) {
  std::this_thread::sleep_for(std::chrono::milliseconds{milliseconds});
}

CUdeviceptr take_last() {
  const auto address = held.back();
  held.pop_back();
  return address;
}

const std::map<std::string, std::function<void(std::size_t)>>& steps() {
  static const std::map<std::string, std::function<void(std::size_t)>> all{
      {"gpu", use_gpu},
      {"hold", [](auto size) { load_weights(size << 10U); }},
      {"free", [](auto) { DRIVER(cuMemFree, _v2)(take_last()); }},
      {"spike", [](auto size) { use_scratch(size << 10U, 1); }},
      {"churn", [](auto times) { use_scratch(1024, times); }},
      {"refusals", [](auto times) { use_scratch(std::size_t{1} << 40U, times); }},
      {"fill",
       [](auto size) {
         for (auto count = held.size(); count == held.size(); ++count) load_weights(size << 10U);
       }},
      {"drip",
       [](auto times) {
         for (std::size_t i = 0; i < times; ++i) {
           load_weights(256 << 10U);
           pause_for(40);
         }
       }},
      {"async", [](auto size) { DRIVER(cuMemAllocAsync, )(&held.emplace_back(), size << 10U, nullptr); }},
      {"free-async", [](auto) { DRIVER(cuMemFreeAsync, )(take_last(), nullptr); }},
      {"managed", [](auto size) { DRIVER(cuMemAllocManaged, )(&held.emplace_back(), size << 10U, 1); }},
      {"pitched",
       [](auto rows) {
         std::size_t pitch = 0;
         DRIVER(cuMemAllocPitch, _v2)(&held.emplace_back(), &pitch, 1000, rows, 4);
       }},
      {"map", [](auto size) { map_pages(size << 10U); }},
      {"unmap", [](auto size) { DRIVER(cuMemUnmap, )(take_last(), size << 10U); }},
      {"release", [](auto) { DRIVER(cuDevicePrimaryCtxRelease, _v2)(0); }},
      {"sizes", [](auto) { print_sizes(); }},
      {"require", require_blocks},
      {"fabric", [](auto size) { ask_for_fabric_handle(size << 10U); }},
      {"sync", [](auto) { DRIVER(cuCtxSynchronize, )(); }},
      {"threads", churn_in_threads},
      {"sleep", pause_for},
      {"say", [](auto) { std::fputs("ready\n", stderr); }},
      {"next", [](auto) { std::puts(dlsym(RTLD_NEXT, "dlsym") == dlsym(RTLD_DEFAULT, "dlsym") ? "same" : "other"); }},
      {"probe", [](auto) { std::puts(dlsym(RTLD_DEFAULT, "cuMemAlloc_v2") != nullptr ? "driver" : "none"); }},
      {"exit", [](auto code) { _exit(static_cast<int>(code)); }},
      {"signal", [](auto number) { std::raise(static_cast<int>(number)); }}};
  return all;
}

}  // namespace

// Besides those steps: "fork=N" has a child do the next N while the parent waits, and "exec" starts anew for the rest.
int main(int count, char** words) {
  way = words[1];
  for (int i = 2; i < count; ++i) {
    const std::string step = words[i];
    const auto name = step.substr(0, step.find('='));
    const auto number = name == step ? 0 : std::stoul(step.substr(name.size() + 1));
    if (name == "exec") {
      words[i - 1] = words[0];
      words[i] = way.data();
      execv("/proc/self/exe", words + i - 1);
    } else if (name != "fork") {
      steps().at(name)(number);
    } else if (fork() == 0) {
      count = i + 1 + static_cast<int>(number);
    } else {
      wait(nullptr);
      i += static_cast<int>(number);
    }
  }
}
