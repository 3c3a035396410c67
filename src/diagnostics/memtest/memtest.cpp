#include "diagnostics/memtest/memtest.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "diagnostics/memtest/gpu_memory.hpp"

namespace gpuinfo::memtest {
namespace {

constexpr Seconds publish_interval{0.1};
constexpr std::uint64_t least_useful_bytes = 64 * KiB;

std::optional<Buffer<std::uint64_t>> try_to_allocate(std::uint64_t bytes) {
  try {
    return Buffer<std::uint64_t>{device_pool(), bytes / word_bytes};
  } catch (const OutOfMemoryError&) {
    return std::nullopt;
  }
}

}  // namespace

Reading<double> Result::bytes_per_second() const {
  const auto time = outcome.time_per_sweep();
  if (!time) return Unknown{"no sweep was timed"};
  return static_cast<double>(coverage.tested_bytes) / time->count();
}

FaultKind Result::likely_kind() const {
  return outcome.errors.empty() ? FaultKind::unexamined : std::ranges::max(outcome.errors, {}, &WordError::kind).kind;
}

std::uint64_t bytes_for_test(const std::optional<SizeOrShare>& size, const load::MemoryBudget& budget,
                             const DeviceProperties& device) {
  const auto bytes = size ? load::greedy_bytes(budget) : load::polite_bytes(budget);
  const auto needed = load::CacheEvictor::least_bytes(device) + (4 * least_useful_bytes);
  if (size || !budget.beside_job() || bytes >= needed) return bytes;
  throw OutOfMemoryError{
      "The memory was not tested, so as not to harm another job.",
      fmt::format("The memory test needs {}, but may take only {} of the {} that is free, because {}.",
                  format_bytes(needed), format_bytes(bytes), format_bytes(budget.free_bytes),
                  load::describe(budget.neighbour)),
      "Test again when the GPU is idle, or allow more with gpuinfo memtest --size."};
}

Buffer<std::uint64_t> claim_memory(const std::optional<SizeOrShare>& size, Coverage& coverage) {
  const auto& budget = coverage.budget;
  const auto own_buffers = device_pool().statistics().allocated_bytes;
  const auto most = round_down(saturating_subtract(load::greedy_bytes(budget), own_buffers), size_step_bytes);
  const auto too_little = [&](std::uint64_t wanted) {
    return OutOfMemoryError{fmt::format("{} could not be allocated for the memory test.", format_bytes(wanted)),
                            fmt::format("{} is free, and the test's own buffers take {}.",
                                        format_bytes(budget.free_bytes), format_bytes(own_buffers)),
                            "See what holds the memory with gpuinfo memstat, or choose a smaller --size."};
  };

  coverage.chosen_by_user = size.has_value();
  if (size) {
    const auto wanted = std::max(size->bytes_of(most), size_step_bytes);
    auto buffer = wanted <= most ? try_to_allocate(round_up(wanted, size_step_bytes)) : std::nullopt;
    if (!buffer) throw too_little(wanted);
    coverage.intended_bytes = coverage.tested_bytes = buffer->size_bytes();
    return *std::move(buffer);
  }

  // Retry with less, since the driver's free memory is only an estimate, and another process may allocate first.
  const auto step = budget.beside_job() ? least_useful_bytes : MiB;
  const auto taken = budget.beside_job() ? device_pool().statistics().locked_bytes : own_buffers;
  coverage.intended_bytes = round_down(saturating_subtract(load::polite_bytes(budget), taken), step);
  for (auto bytes = coverage.intended_bytes, cut = std::max(bytes / 512, step); bytes > 0; cut *= 2) {
    if (auto buffer = try_to_allocate(bytes)) {
      coverage.tested_bytes = bytes;
      return *std::move(buffer);
    }
    bytes = round_down(bytes - std::min(cut, divide_up(bytes, 2)), step);
  }
  throw too_little(std::max(coverage.intended_bytes, step));
}

void test_memory(const load::TargetGpu& target, const Options& options, const load::Publish<Result>& publish) {
  Result result{.coverage = {target.memory_budget()}};
  if (!target.gpu.id.is_mig_instance) result.peak_bytes_per_second = target.properties.peak_bytes_per_second();
  publish(result);

  Stopwatch since_published;
  std::uint64_t errors_published = 0;
  std::string test_published;
  const auto publish_now = [&] {
    publish(result);
    since_published = {};
    errors_published = result.outcome.error_count;
    test_published = result.outcome.progress.test;
  };
  try {
    GpuMemory memory{target.properties, bytes_for_test(options.size, result.coverage.budget, target.properties)};
    const auto buffer = claim_memory(options.size, result.coverage);
    memory.attach(buffer.span());
    run_plan(memory, options.run, result.outcome, [&] {
      // Publish the first error and each new test's name at once, because the next driver call may hang.
      const bool first_error = errors_published == 0 && result.outcome.error_count > 0;
      if (first_error || result.outcome.progress.test != test_published || since_published.elapsed() > publish_interval)
        publish_now();
    });

    publish_now();
  } catch (const Error&) {
    publish_now();
    throw;
  }
}

}  // namespace gpuinfo::memtest
