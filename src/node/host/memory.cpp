#include <algorithm>
#include <array>
#include <limits>

#include "core/text.hpp"
#include "node/host/host.hpp"

namespace gpuinfo::node {
namespace {

std::optional<std::uint64_t> meminfo_bytes(const Host& host, std::string_view key,
                                           const std::string& file = "/proc/meminfo") {
  const auto field = host.read_field(file, key).value_or("");
  const auto kibibytes = to_integer(split(field, ' ').front());
  return kibibytes ? std::optional{*kibibytes * KiB} : std::nullopt;
}

struct CgroupFiles {
  std::string_view controllers;  // as /proc/self/cgroup names them
  const char* root;
  const char* limit;
  const char* use;
  std::string_view cache;  // the key in memory.stat for cache that the kernel can reclaim
};

constexpr std::array<CgroupFiles, 2> cgroup_versions{
    {{"memory", "/sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file "},
     {"", "/sys/fs/cgroup", "memory.max", "memory.current", "inactive_file "}}};

std::uint64_t room_in(const Host& host, const CgroupFiles& files, const std::string& directory) {
  const auto number_in = [&](const char* file) { return to_integer(trim(host.read(directory + file).value_or(""))); };
  const auto limit = number_in(files.limit);
  if (!limit) return std::numeric_limits<std::uint64_t>::max();
  auto use = number_in(files.use).value_or(0);
  const auto statistics = host.read(directory + "memory.stat").value_or("");
  for (const auto line : split(statistics, '\n')) {
    if (line.starts_with(files.cache))
      use = saturating_subtract(use, to_integer(line.substr(files.cache.size())).value_or(0));
  }
  return saturating_subtract(*limit, use);
}

// The tightest of the limits on this process's cgroup and those above it.
std::uint64_t cgroup_room(const Host& host) {
  auto room = std::numeric_limits<std::uint64_t>::max();
  const auto memberships = host.read("/proc/self/cgroup").value_or("");
  for (const auto line : split(memberships, '\n')) {
    const auto parts = split(line, ':');
    if (parts.size() < 3) continue;
    const auto* const files = std::ranges::find(cgroup_versions, parts[1], &CgroupFiles::controllers);
    if (files == cgroup_versions.end()) continue;
    std::string directory = files->root;
    for (const auto name : split(line.substr(parts[0].size() + parts[1].size() + 2), '/'))
      room = std::min(room, room_in(host, *files, directory.append(name).append("/")));
  }
  return room;
}

}  // namespace

std::optional<HostMemory> read_host_memory(const Host& host) {
  const auto total = meminfo_bytes(host, "MemTotal");
  const auto available = meminfo_bytes(host, "MemAvailable");
  if (!total || !available) return std::nullopt;
  return HostMemory{*total, std::min(*available, cgroup_room(host))};
}

std::optional<std::uint64_t> read_page_cache_bytes(const Host& host, unsigned numa_node) {
  const auto number = std::to_string(numa_node);
  const auto bytes_of = [&](const char* key) {
    return meminfo_bytes(host, "Node " + number + ' ' + key, "/sys/devices/system/node/node" + number + "/meminfo");
  };
  const auto files = bytes_of("FilePages");
  // FilePages includes shared memory, which cannot be dropped.
  return files ? std::optional{saturating_subtract(*files, bytes_of("Shmem").value_or(0))} : std::nullopt;
}

}  // namespace gpuinfo::node
