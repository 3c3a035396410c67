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
  const char* kills;
};

constexpr std::array<CgroupFiles, 2> cgroup_versions{
    {{"memory", "/sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file ",
      "memory.oom_control"},
     {"", "/sys/fs/cgroup", "memory.max", "memory.current", "inactive_file ", "memory.events"}}};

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

struct Cgroup {
  const CgroupFiles* files;
  std::string directory;
};

// This process's cgroup and those above it, the outermost first.
std::vector<Cgroup> own_cgroups(const Host& host) {
  std::vector<Cgroup> cgroups;
  const auto memberships = host.read("/proc/self/cgroup").value_or("");
  for (const auto line : split(memberships, '\n')) {
    const auto parts = split(line, ':');
    if (parts.size() < 3) continue;
    const auto* const files = std::ranges::find(cgroup_versions, parts[1], &CgroupFiles::controllers);
    if (files == cgroup_versions.end()) continue;
    std::string directory = files->root;
    for (const auto name : split(line.substr(parts[0].size() + parts[1].size() + 2), '/'))
      cgroups.push_back({files, directory.append(name).append("/")});
  }
  return cgroups;
}

std::uint64_t cgroup_room(const Host& host) {
  auto room = std::numeric_limits<std::uint64_t>::max();
  for (const auto& [files, directory] : own_cgroups(host)) room = std::min(room, room_in(host, *files, directory));
  return room;
}

std::optional<std::uint64_t> kill_count_in(const Host& host, const std::string& file) {
  constexpr std::string_view key = "oom_kill ";
  const auto text = host.read(file).value_or("");
  for (const auto line : split(text, '\n')) {
    if (line.starts_with(key)) return to_integer(line.substr(key.size()));
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::uint64_t> read_oom_kill_count(const Host& host) {
  std::optional<std::uint64_t> innermost;
  for (const auto& [files, directory] : own_cgroups(host)) {
    if (const auto count = kill_count_in(host, directory + files->kills)) innermost = count;
  }
  return innermost ? innermost : kill_count_in(host, "/proc/vmstat");
}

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
