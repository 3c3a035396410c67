#include "job/inject/policies/context_meter.hpp"

#include <unistd.h>

#include <algorithm>

namespace gpuinfo::job::inject {

ContextMeter::ContextMeter(const GpuId& id) : gpu_{NvmlGpu::open(id)}, earlier_free_bytes_{free_bytes()} {
  if (gpu_) earlier_ = gpu_->processes();
}

std::optional<std::uint64_t> ContextMeter::free_bytes() const {
  const auto memory = gpu_ ? gpu_->memory() : std::nullopt;
  return memory ? std::optional{memory->free} : std::nullopt;
}

void ContextMeter::identify(const std::vector<NvmlGpu::Process>& listed) {
  const auto own = static_cast<unsigned>(getpid());
  for (const auto& process : listed) {
    if (process.pid == own) {
      own_pids_ = {own};
      return;
    }
    if (std::ranges::count(earlier_, process.pid, &NvmlGpu::Process::pid) == 0) own_pids_.push_back(process.pid);
  }
}

std::optional<std::uint64_t> ContextMeter::used_bytes(std::uint64_t requested_bytes) {
  if (!gpu_) return std::nullopt;
  const auto listed = gpu_->processes();
  if (!first_context_bytes_ && own_pids_.empty()) identify(listed);
  if (is_approximate()) {
    const auto free = first_context_bytes_ ? std::nullopt : free_bytes();
    if (free && earlier_free_bytes_)
      first_context_bytes_ = *earlier_free_bytes_ - std::min(*free, *earlier_free_bytes_);
    return first_context_bytes_ ? std::optional{*first_context_bytes_ + requested_bytes} : std::nullopt;
  }
  // Of several candidates, the least that is possible never overstates this process.
  std::optional<std::uint64_t> least;
  for (const auto& process : listed) {
    if (std::ranges::count(own_pids_, process.pid) > 0 && process.used_bytes >= requested_bytes)
      least = std::min(least.value_or(process.used_bytes), process.used_bytes);
  }
  return least;
}

}  // namespace gpuinfo::job::inject
