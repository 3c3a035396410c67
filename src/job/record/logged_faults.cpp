#include "job/record/logged_faults.hpp"

#include <charconv>
#include <ranges>

#include <fmt/format.h>

#include "core/text.hpp"
#include "node/kernel_log/kernel_log.hpp"

namespace gpuinfo::job::record {
namespace {

constexpr unsigned mmu_fault = 31;
// A job may hear of its fault only at its next wait.
constexpr Seconds longest_delay{10};

// From "… faulted @ 0x7f78_16000000. Fault is of type …"
std::optional<std::uint64_t> page_in(std::string_view line) {
  constexpr std::string_view marker = "faulted @ 0x";
  const auto at = line.find(marker);
  if (at == std::string_view::npos) return std::nullopt;
  std::string digits{line.substr(at + marker.size(), 17)};
  std::erase(digits, '_');
  std::uint64_t page = 0;
  return std::from_chars(digits.data(), digits.data() + digits.size(), page, 16).ec == std::errc{} ? std::optional{page}
                                                                                                   : std::nullopt;
}

}  // namespace

std::optional<std::uint64_t> logged_page_of_fault(const node::Host& host, const model::RunGpu& gpu, std::uint32_t pid,
                                                  Seconds time) {
  const auto log = node::read_kernel_log(host);
  if (!log) return std::nullopt;
  const Seconds since_crash = std::chrono::system_clock::now().time_since_epoch() - time;
  for (const auto& event : std::views::reverse(log->events)) {
    const bool is_of_gpu = event.address && (gpu.pci_address.empty() || event.address->text() == gpu.pci_address);
    // In a container the log has the host's PID.
    const bool is_of_process = contains(event.line, fmt::format("pid={},", pid)) || host.in_own_pid_namespace();
    if (event.kind == node::LogEventKind::xid && event.number == mmu_fault && is_of_gpu && is_of_process && event.age &&
        std::chrono::abs(*event.age - since_crash) <= longest_delay)
      return page_in(event.line);
  }
  return std::nullopt;
}

}  // namespace gpuinfo::job::record
