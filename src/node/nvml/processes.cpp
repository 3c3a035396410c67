#include <algorithm>
#include <cstring>
#include <map>

#include "node/nvml/device.hpp"

namespace gpuinfo::node {
namespace {

using BytesByPid = std::map<unsigned, Reading<std::uint64_t>>;

// Drivers 535.43 to 535.86 write records of this size, whatever the header says.
constexpr std::size_t oversized_record = 32;
constexpr std::uint64_t untouched = 0xa5a5a5a5a5a5a5a5;

BytesByPid parse_records(const std::vector<std::uint64_t>& buffer, unsigned count) {
  const bool oversized = count > 0 && buffer.at(count * sizeof(nvml::Process) / sizeof untouched) != untouched;
  const auto stride = (oversized ? oversized_record : sizeof(nvml::Process)) / sizeof untouched;
  BytesByPid found;
  for (std::size_t i = 0; i < count; ++i) {
    nvml::Process record{};
    std::memcpy(&record, &buffer.at(i * stride), sizeof record);
    auto& bytes =
        found.try_emplace(record.pid, Unknown{"the driver does not report the process's memory"}).first->second;
    if (record.used_bytes != nvml::value_not_available) bytes = bytes.value_or(0) + record.used_bytes;
  }
  return found;
}

Reading<BytesByPid> read_list(const driver::Nvml::ProcessList& list, nvml::Device handle) {
  unsigned capacity = 64;
  for (int attempt = 0; attempt < 8; ++attempt) {
    std::vector<std::uint64_t> buffer(capacity * oversized_record / sizeof untouched, untouched);
    unsigned count = capacity;
    auto* records = reinterpret_cast<nvml::Process*>(buffer.data());
    auto result = list.v2.attempt(handle, &count, records);
    if (result == nvml::Result::function_not_found) result = list.v3.attempt(handle, &count, records);
    if (result != nvml::Result::insufficient_size) {
      if (auto unknown = refusal(list.v2.name(), result)) return *std::move(unknown);
      return parse_records(buffer, std::min(count, capacity));
    }
    capacity = 2 * std::max(count, capacity);  // more processes may start before the next call
  }
  return Unknown{"the process list kept growing while it was read", true};
}

}  // namespace

Reading<std::vector<GpuProcess>> NvmlDevice::processes() const {
  const auto compute = read_list(nvml_->compute_processes, handle_);
  if (!compute) return compute.unknown();
  const auto graphics = read_list(nvml_->graphics_processes, handle_);
  const auto mps = read_list(nvml_->mps_processes, handle_);
  if (auto failure = first_failure(graphics, mps)) return *std::move(failure);

  // A process in several lists has the same memory in each.
  std::map<unsigned, GpuProcess> by_pid;
  const auto merge = [&](const BytesByPid& list, bool GpuProcess::* kind) {
    for (const auto& [pid, bytes] : list) {
      auto& process = by_pid.try_emplace(pid, GpuProcess{{pid}, bytes}).first->second;
      process.*kind = true;
      if (bytes.value_or(0) > process.used_bytes.value_or(0)) process.used_bytes = bytes;
    }
  };
  merge(*compute, &GpuProcess::compute);
  if (graphics) merge(*graphics, &GpuProcess::graphics);
  if (mps) merge(*mps, &GpuProcess::mps);

  std::vector<GpuProcess> processes;
  processes.reserve(by_pid.size());
  for (auto& [pid, process] : by_pid) processes.push_back(std::move(process));
  std::ranges::sort(processes, {},
                    [](const GpuProcess& each) { return std::pair{~each.used_bytes.value_or(0), each.host.pid}; });
  return processes;
}

}  // namespace gpuinfo::node
