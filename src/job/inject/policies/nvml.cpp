#include "job/inject/policies/nvml.hpp"

#include <dlfcn.h>

#include <string>

#include "job/inject/driver.hpp"

namespace gpuinfo::job::inject {
namespace {

// NVML's success is 0, like CUDA's.
constinit Query<CUresult()> start_nvml{"nvmlInit_v2"};
constinit Query<CUresult(const char*, void**)> handle_by_uuid{"nvmlDeviceGetHandleByUUID"};
constinit Query<CUresult(void*, char*, unsigned)> uuid_of_handle{"nvmlDeviceGetUUID"};
constinit Query<CUresult(void*, NvmlMemory*)> memory_of_handle{"nvmlDeviceGetMemoryInfo"};
// _v2 is asked first, since drivers 535.43 to 535.86 changed _v3's records. Some libraries have only _v3.
using ProcessList = Query<CUresult(void*, unsigned*, NvmlGpu::Process*)>;
constinit ProcessList processes_v2{"nvmlDeviceGetComputeRunningProcesses_v2"};
constinit ProcessList processes_v3{"nvmlDeviceGetComputeRunningProcesses_v3"};

constexpr std::string_view hex_digits = "0123456789abcdef";

// "-1a2b3c4d-1a2b-1a2b-1a2b-1a2b3c4d5e6f"
std::string groups_of(const GpuId& id) {
  std::string text;
  for (std::size_t i = 0; i < id.size(); ++i) {
    if (i == 0 || (i >= 4 && i <= 10 && i % 2 == 0)) text += '-';
    const auto byte = static_cast<unsigned char>(id[i]);
    text += {hex_digits[byte / 16], hex_digits[byte % 16]};
  }
  return text;
}

}  // namespace

std::optional<NvmlGpu> NvmlGpu::open(const GpuId& id) {
  dlopen(nvml_library, RTLD_LAZY);
  dlerror();
  if (!start_nvml()) return std::nullopt;
  NvmlGpu gpu;
  for (const char* kind : {"GPU", "MIG"}) {
    if (handle_by_uuid((kind + groups_of(id)).c_str(), &gpu.handle_)) return gpu;
  }
  return std::nullopt;
}

std::optional<GpuId> NvmlGpu::id_of(void* handle) {
  std::array<char, 96> text{};
  if (!uuid_of_handle(handle, text.data(), text.size() - 1)) return std::nullopt;
  GpuId id{};
  std::size_t count = 0;
  for (const char c : std::string_view{text.data()}) {
    const auto digit = hex_digits.find(c);
    if (digit == std::string_view::npos || count == 2 * id.size()) continue;
    auto& byte = id[count++ / 2];
    byte = static_cast<char>((static_cast<std::size_t>(byte) << 4U) | digit);
  }
  return id;
}

std::vector<NvmlGpu::Process> NvmlGpu::processes() const {
  constexpr unsigned most_listed = 1024;
  std::vector<Process> listed(2 * std::size_t{most_listed});  // with room for those drivers' longer records
  const auto fill = [&](ProcessList& list) {
    unsigned count = most_listed;
    const bool has_answered = list(handle_, &count, listed.data());
    if (has_answered) listed.resize(count);
    return has_answered;
  };
  if (!fill(processes_v2) && !fill(processes_v3)) return {};
  std::erase_if(listed, [](const Process& each) { return each.used_bytes == ~std::uint64_t{0}; });
  return listed;
}

std::optional<NvmlMemory> NvmlGpu::memory() const {
  NvmlMemory memory{};
  return memory_of_handle(handle_, &memory) ? std::optional{memory} : std::nullopt;
}

}  // namespace gpuinfo::job::inject
