#include "driver/call_log.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <vector>

#include <fmt/format.h>

#include "core/file_descriptor.hpp"
#include "core/shared_memory.hpp"
#include "core/text.hpp"

namespace gpuinfo::driver {
namespace {

struct FunctionTotal {
  std::atomic<const char*> name;
  std::atomic<std::uint64_t> calls;
  std::atomic<double> seconds;
};

// Shared with the workers, so that the calls of one that is killed still count.
using FunctionTotals = std::array<FunctionTotal, 512>;
std::shared_ptr<FunctionTotals> function_totals;

void add_to_total(const char* name, Seconds duration) {
  for (auto& total : *function_totals) {
    const char* owner = nullptr;
    if (total.name.compare_exchange_strong(owner, name) || owner == name) {
      ++total.calls;
      total.seconds += duration.count();
      return;
    }
  }
}

}  // namespace

void enable_call_log() {
  function_totals = make_shared_across_fork<FunctionTotals>();
}

bool call_log_enabled() {
  return function_totals != nullptr;
}

std::string describe_address(const void* address) {
  return address == nullptr ? "null" : fmt::format("{}", address);
}

void log_call(const char* name, std::initializer_list<std::string> arguments, int result, Seconds duration) {
  add_to_total(name, duration);
  write_all(STDERR_FILENO, fmt::format("[{}] {}({}) = {} in {}\n", getpid(), name, printable(join(arguments, ", ")),
                                       result, format_duration(duration)));
}

std::string call_totals() {
  std::vector<const FunctionTotal*> called;
  for (const auto& total : *function_totals) {
    if (total.calls > 0) called.push_back(&total);
  }
  std::ranges::sort(called, std::greater{}, [](const FunctionTotal* total) { return total->seconds.load(); });

  auto text = fmt::format("{:<48} {:>8} {:>10}\n", "Function", "Calls", "Total");
  for (const auto* total : called) {
    text += fmt::format("{:<48} {:>8} {:>10}\n", total->name.load(), total->calls.load(),
                        format_duration(Seconds{total->seconds.load()}));
  }
  return text;
}

}  // namespace gpuinfo::driver
