#include "libraries/world.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <mutex>
#include <set>
#include <sstream>
#include <thread>

#include <fmt/format.h>

namespace standin {
namespace {

std::filesystem::path in_machine(const std::string& name) {
  const char* folder = std::getenv("GPUINFO_SIMULATED_MACHINE");
  if (folder == nullptr) misuse("it runs only under gpuinfo-simulate");
  return std::filesystem::path{folder} / name;
}

std::filesystem::path marker(std::string_view fact, int gpu) {
  return in_machine(fmt::format("{}-{}", fact, gpu));
}

bool names(const Fault& fault, std::string_view call) {
  return fault.call.ends_with('*') ? call.starts_with(std::string_view{fault.call}.substr(0, fault.call.size() - 1))
                                   : call == fault.call;
}

bool is_due(const Fault& fault) {
  static std::mutex mutex;
  static std::map<const Fault*, unsigned> calls;
  const std::scoped_lock lock{mutex};
  return fault.nth == 0 || ++calls[&fault] == fault.nth;
}

}  // namespace

const Scenario& scenario() {
  static const auto* const parsed = [] {
    std::ostringstream text;
    text << std::ifstream{in_machine("scenario.json")}.rdbuf();
    return new Scenario{parse_scenario(text.str())};
  }();
  return *parsed;
}

void misuse(const std::string& what) {
  std::fputs(fmt::format("stand-in driver: {}\n", what).c_str(), stderr);
  std::abort();
}

bool is_in_gpuinfo() {
  const std::string_view program = program_invocation_short_name;
  return program == "gpuinfo" || program.starts_with("library_");
}

int apply_faults(std::string_view call, int gpu) {
  for (const auto& fault : scenario().driver.faults) {
    if (!names(fault, call) || (fault.gpu >= 0 && fault.gpu != gpu) || !is_due(fault)) continue;
    std::ofstream{marker("fault", 0)} << call;
    std::this_thread::sleep_for(std::chrono::milliseconds{fault.delay_milliseconds});
    if (fault.loses_gpu) std::ofstream{marker("lost", gpu)} << call;
    if (fault.crash) std::raise(SIGKILL);
    while (fault.hang) pause();
    if (fault.result != 0) return fault.result;
  }
  return 0;
}

bool is_lost(int gpu) {
  return scenario().gpus.at(static_cast<std::size_t>(gpu)).card.lost || exists(marker("lost", gpu));
}

void note_load(int gpu) {
  static std::set<int> noted;
  if (noted.insert(gpu).second) std::ofstream{marker("loaded", gpu)} << getpid();
}

void note_allocated(int gpu, std::uint64_t bytes) {
  static std::map<int, std::uint64_t> most;
  if (bytes < most[gpu] + (MiB / 4)) return;
  most[gpu] = bytes;
  std::ofstream{marker("most-allocated", gpu)} << bytes;
}

bool was_loaded(int gpu) {
  return exists(marker("loaded", gpu));
}

void note_context(const std::string& device_uuid, bool exists) {
  const auto file = in_machine("contexts") / device_uuid / std::to_string(getpid());
  std::error_code ignored;
  create_directories(file.parent_path(), ignored);
  if (exists) {
    if (!std::filesystem::exists(file)) std::ofstream{file} << "";
  } else {
    remove(file, ignored);
  }
}

void note_held(const std::string& device_uuid, std::uint64_t bytes) {
  // One write in place, since NVML may read at any moment, and a job may allocate a million times.
  static auto& files = *new std::map<std::pair<pid_t, std::string>, int>;
  const auto path = [&] { return in_machine("contexts") / device_uuid / std::to_string(getpid()); };
  const auto [file, is_new] = files.try_emplace({getpid(), device_uuid}, -1);
  if (is_new) file->second = open(path().c_str(), O_WRONLY | O_CLOEXEC);
  std::ignore = pwrite(file->second, &bytes, sizeof bytes, 0);
  if (bytes > 0) return;
  close(file->second);  // the context may end now, and its file with it
  files.erase(file);
}

std::vector<Process> context_owners(const std::string& device_uuid) {
  std::vector<Process> owners;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator{in_machine("contexts") / device_uuid, ignored}) {
    // A killed process leaves its file behind. Only a living process has /proc/PID/root.
    const auto pid = entry.path().filename().string();
    if (access(("/proc/" + pid + "/root").c_str(), F_OK) != 0) continue;
    auto& owner = owners.emplace_back(Process{static_cast<unsigned>(std::stoul(pid)) + scenario().driver.pid_offset});
    std::ifstream{entry.path()}.read(reinterpret_cast<char*>(&owner.bytes), sizeof owner.bytes);
  }
  return owners;
}

const Sensors& sensors(int gpu) {
  const auto& simulated = scenario().gpus.at(static_cast<std::size_t>(gpu));
  return was_loaded(gpu) ? simulated.loaded : simulated.idle;
}

void raise_xid(int gpu, unsigned number, const std::string& details) {
  std::ofstream{marker("xids", gpu), std::ios::app} << number << '\n';
  const auto log = std::filesystem::path{std::getenv("GPUINFO_HOST_ROOT")} / "dev/kmsg";
  const auto& address = scenario().gpus.at(static_cast<std::size_t>(gpu)).card.pci_address;
  if (!exists(log)) return;
  // At the machine's uptime, which stands still.
  std::ofstream{log, std::ios::app} << fmt::format(
      "4,2,86400000000,-;NVRM: Xid (PCI:{}): {}, pid={}, name=python3, {}\n", address.substr(0, address.find('.')),
      number, getpid(), details);
}

std::vector<unsigned> raised_xids(int gpu) {
  std::ifstream file{marker("xids", gpu)};
  return {std::istream_iterator<unsigned>{file}, {}};
}

std::uint64_t bytes_held(const Process& process) {
  // The memory grows in steps of 20 ms, so that the figures of one reading mostly agree with each other.
  using Step = std::chrono::duration<std::int64_t, std::ratio<1, 50>>;
  static const auto start = last_write_time(in_machine("scenario.json"));
  const std::chrono::duration<double> age =
      std::chrono::floor<Step>(std::filesystem::file_time_type::clock::now() - start);
  return static_cast<std::uint64_t>(std::max<std::int64_t>(process.bytes, 0)) +
         static_cast<std::uint64_t>(age.count() * static_cast<double>(process.growth_bytes_per_second));
}

std::uint64_t bytes_held(const std::vector<Process>& processes) {
  std::uint64_t sum = 0;
  for (const auto& process : processes) sum += bytes_held(process);
  return sum;
}

}  // namespace standin
