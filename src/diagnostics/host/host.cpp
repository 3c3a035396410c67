#include "diagnostics/host/host.hpp"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <limits>
#include <sstream>

#include "core/text.hpp"
#include "core/units.hpp"

namespace gpuinfo {
namespace {

std::optional<std::uint64_t> meminfo_bytes(const Host& host, std::string_view key) {
  const auto field = host.read_field("/proc/meminfo", key).value_or("");
  const auto kibibytes = to_integer(split(field, ' ').front());
  return kibibytes ? std::optional{*kibibytes * KiB} : std::nullopt;
}

// The tightest of the limits on this process's cgroup and those above it.
std::uint64_t cgroup_room(const Host& host) {
  auto room = std::numeric_limits<std::uint64_t>::max();
  const auto narrow_by = [&](const std::string& limit_file, const std::string& use_file) {
    const auto limit = to_integer(trim(host.read(limit_file).value_or("")));
    const auto use = to_integer(trim(host.read(use_file).value_or("")));
    if (limit) room = std::min(room, saturating_subtract(*limit, use.value_or(0)));
  };
  narrow_by("/sys/fs/cgroup/memory/memory.limit_in_bytes", "/sys/fs/cgroup/memory/memory.usage_in_bytes");

  const auto group = host.read_field("/proc/self/cgroup", "0:").value_or("");
  std::string directory = "/sys/fs/cgroup";
  for (const auto name : split(group, '/')) {
    directory.append(name).append("/");
    narrow_by(directory + "memory.max", directory + "memory.current");
  }
  return room;
}

}  // namespace

bool Host::exists(std::string_view path) const {
  std::error_code ignored;
  return std::filesystem::exists(resolve(path), ignored);
}

std::optional<std::string> Host::read(std::string_view path) const {
  const std::ifstream file{resolve(path)};
  if (!file) return std::nullopt;
  std::ostringstream text;
  text << file.rdbuf();
  return std::move(text).str();
}

std::optional<std::string> Host::read_link(std::string_view path) const {
  std::error_code error;
  const auto target = std::filesystem::read_symlink(resolve(path), error);
  return error ? std::nullopt : std::optional{target.string()};
}

std::vector<std::string> Host::list(std::string_view directory) const {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator entry{resolve(directory), error};
       !error && entry != std::filesystem::directory_iterator{}; entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  std::ranges::sort(names);
  return names;
}

std::optional<std::string> Host::read_field(std::string_view path, std::string_view key) const {
  const auto text = read(path).value_or("");
  for (const auto line : split(text, '\n')) {
    if (line.starts_with(key) && line.substr(key.size()).starts_with(':')) {
      return std::string{trim(line.substr(key.size() + 1))};
    }
  }
  return std::nullopt;
}

std::optional<Seconds> Host::uptime() const {
  const auto whole_seconds = to_integer<unsigned>(split(read("/proc/uptime").value_or(""), '.').front());
  return whole_seconds ? std::optional{Seconds{*whole_seconds}} : std::nullopt;
}

bool Host::in_own_pid_namespace() const {
  const std::string initial = "pid:[4026531836]";  // a constant of the kernel's
  return read_link("/proc/self/ns/pid").value_or(initial) != initial;
}

std::optional<HostMemory> read_host_memory(const Host& host) {
  const auto total = meminfo_bytes(host, "MemTotal");
  const auto available = meminfo_bytes(host, "MemAvailable");
  if (!total || !available) return std::nullopt;
  return HostMemory{*total, std::min(*available, cgroup_room(host))};
}

}  // namespace gpuinfo
