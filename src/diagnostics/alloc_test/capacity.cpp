#include "diagnostics/alloc_test/capacity.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "core/checks/others.hpp"
#include "core/remedies.hpp"
#include "gpu/virtual_memory.hpp"
#include "process/signals.hpp"

namespace gpuinfo::alloc_test {
namespace {

constexpr std::uint64_t single_page_steps = 32;

// Separate cuMemAlloc allocations, all freed at the end of the scope.
class DriverAllocations {
 public:
  DriverAllocations() = default;
  DriverAllocations(const DriverAllocations&) = delete;
  DriverAllocations& operator=(const DriverAllocations&) = delete;
  ~DriverAllocations() {
    for (const auto& extent : extents_) source_->release(extent);
  }

  bool take(std::uint64_t bytes) {
    process::throw_if_stop_requested();
    const auto extents = source_->acquire(bytes);
    if (extents.empty()) return false;
    extents_.insert(extents_.end(), extents.begin(), extents.end());
    bytes_ += bytes;
    return true;
  }

  [[nodiscard]] std::uint64_t bytes() const { return bytes_; }

 private:
  std::unique_ptr<MemorySource> source_ = chunked_device_memory_source();
  std::vector<Extent> extents_;
  std::uint64_t bytes_ = 0;
};

// Searches downwards from `too_many`, a number of pages that does not fit.
std::uint64_t search_for_most_pages(std::uint64_t too_many) {
  std::uint64_t fits = 0;
  for (auto stride = single_page_steps; too_many - fits > 1; stride *= 2) {
    const auto pages = too_many - std::min(stride, (too_many - fits) / 2);
    (DriverAllocations{}.take(pages * usual_page_bytes) ? fits : too_many) = pages;
  }
  return fits;
}

// A refused allocation takes milliseconds, but freeing a granted one is costly: the driver zeroes the memory, and the
// next large allocation waits for that (0.4 s for 140 GiB). The largest size is nearly always just under the limit, so
// this steps down a page at a time and keeps the first granted allocation in `held`. The wider search keeps nothing.
std::uint64_t largest_allocation(std::uint64_t limit_bytes, DriverAllocations& held) {
  auto pages = limit_bytes / usual_page_bytes;
  for (std::uint64_t step = 0; step < single_page_steps && pages > 0; ++step, --pages) {
    if (held.take(pages * usual_page_bytes)) return held.bytes();
  }
  return search_for_most_pages(pages + 1) * usual_page_bytes;
}

bool is_refused(Pool& pool, std::uint64_t bytes) {
  try {
    const Buffer<> granted{pool, bytes};
    return false;
  } catch (const PoolExhaustedError&) {
    return true;
  }
}

void write_and_read_back(load::TaskKernels& tasks, load::Words words, std::uint64_t key) {
  constexpr std::uint64_t slice_words = 256 * MiB / sizeof(std::uint64_t);  // short enough for a display's watchdog
  for (const bool writing : {true, false}) {
    for (std::uint64_t first = 0; first < words.size(); first += slice_words) {
      process::throw_if_stop_requested();
      const auto slice = words.subspan(first, std::min(slice_words, words.size() - first));
      writing ? tasks.fill(default_stream(), slice, key + first) : tasks.verify(default_stream(), slice, key + first);
      if (first / slice_words % 16 == 15) default_stream().synchronize();
    }
  }
}

}  // namespace

Capacity find_capacity(std::uint64_t limit_bytes) {
  DriverAllocations held;
  const auto largest_bytes = largest_allocation(limit_bytes, held);
  for (auto piece = largest_bytes; piece > 0;) {
    if (held.bytes() + piece > limit_bytes || !held.take(piece)) piece = round_down(piece / 2, usual_page_bytes);
  }
  return {.largest_allocation_bytes = largest_bytes, .obtainable_bytes = held.bytes()};
}

Check check_capacity(const Capacity& capacity, const load::MemoryBudget& budget, std::uint64_t limit_bytes) {
  const auto id = checks::alloc_capacity;
  const auto figures = fmt::format("{} of the {} that is free could be allocated, {} of it in one piece",
                                   format_bytes(capacity.obtainable_bytes), format_bytes(budget.free_bytes),
                                   format_bytes(capacity.largest_allocation_bytes));
  if (ratio(capacity.largest_allocation_bytes + usual_page_bytes, limit_bytes) < 0.9) {
    return {
        id, CheckStatus::warn, "Only " + figures + ".",
        remedies::or_tell_provider(
            "See with gpuinfo memstat whether another process took the memory meanwhile. If none did, reset the GPU.")};
  }
  if (budget.neighbour == load::Neighbour::none) return {id, CheckStatus::pass, figures + "."};
  return {id, CheckStatus::pass,
          fmt::format("{}. No more was tried, because {}.", figures, load::describe(budget.neighbour))};
}

Check check_fits(load::TaskKernels& tasks, std::uint64_t bytes, const load::MemoryBudget& budget, std::uint64_t key) {
  const auto id = checks::alloc_fits;
  Check refused{id, CheckStatus::fail,
                fmt::format("{} does not fit: {} is free.", format_bytes(bytes), format_bytes(budget.free_bytes)),
                "See what holds the memory with gpuinfo memstat."};
  if (bytes > (budget.is_host_memory ? load::greedy_bytes(budget) : budget.free_bytes)) return refused;
  try {
    const Buffer<std::uint64_t> buffer{device_pool(), divide_up(bytes, sizeof(std::uint64_t))};
    write_and_read_back(tasks, buffer.span(), key);
    return tasks.take_verdict().as_check(
        id, fmt::format("{} fits: it was allocated, written and read back.", format_bytes(bytes)));
  } catch (const PoolExhaustedError&) {
    return refused;
  }
}

Check check_recovery(load::TaskKernels& tasks, const load::MemoryBudget& budget, std::uint64_t key) {
  const auto id = checks::alloc_recovery;
  // Asking for twice the card's memory is not always safe. A driver that spills to the host would grant it at another
  // job's cost, and on an integrated GPU the request could fill the host's RAM.
  const bool may_overask = !budget.is_host_memory && !budget.beside_job();
  if (may_overask && DriverAllocations{}.take(2 * budget.total_bytes)) {
    return {id, CheckStatus::warn,
            "The driver granted twice the card's memory. It spills into host memory, as under WSL.",
            "A job that outgrows the card will slow down instead of failing."};
  }

  // Separate cuMemAlloc chunks cannot merge, so the pool can meet the large request only by releasing the small chunks.
  const auto cap =
      std::max(round_down(std::min(load::polite_bytes(budget) / 4, 64 * MiB), usual_page_bytes), 2 * usual_page_bytes);
  Pool pool{chunked_device_memory_source(), &default_stream()};
  pool.set_cap_bytes(cap);
  std::vector<Buffer<>> small;
  while (small.size() < cap / usual_page_bytes) small.emplace_back(pool, usual_page_bytes);
  if (!is_refused(pool, cap) || (may_overask && !is_refused(device_pool(), 2 * budget.total_bytes))) {
    return {id, CheckStatus::fail, "An allocation larger than the pool's cap or the card's memory was granted."};
  }
  small.clear();
  const Buffer<std::uint64_t> large{pool, cap / sizeof(std::uint64_t)};
  write_and_read_back(tasks, large.span(), key);
  return tasks.take_verdict().as_check(id, "After running out of memory, allocation works again.");
}

Check check_for_leaks(std::uint64_t free_bytes_before, std::uint64_t budget_bytes) {
  const auto id = checks::alloc_leak;
  const auto tolerance = std::min(16 * MiB, budget_bytes / 32);  // the driver loads code and grows page tables
  device_pool().collect_garbage();
  const auto missing = saturating_subtract(free_bytes_before, memory_info().free_bytes);
  if (missing <= tolerance)
    return {id, CheckStatus::pass, "After everything was freed, the driver's free memory is back."};

  // Another process may have taken the missing memory. A real leak would show again in every round of allocating and
  // freeing.
  const auto probe_bytes =
      std::max(round_down(std::min(budget_bytes / 16, 256 * MiB), usual_page_bytes), usual_page_bytes);
  for (int round = 0; round < 5; ++round) {
    const auto before = memory_info().free_bytes;
    if (is_refused(device_pool(), probe_bytes) || !DriverAllocations{}.take(probe_bytes)) break;
    device_pool().collect_garbage();
    if (memory_info().free_bytes + (probe_bytes / 2) >= before) {
      return {id, CheckStatus::pass,
              fmt::format("Freed memory comes back, though {} less is free than at the start.", format_bytes(missing))};
    }
    if (round == 4) {
      return {
          id, CheckStatus::fail,
          fmt::format(
              "{} of freed GPU memory did not come back, and every further round of allocating and freeing loses more.",
              format_bytes(missing)),
          remedies::or_tell_provider("The driver leaks memory: reset the GPU, or update the driver.")};
    }
  }
  return {id, CheckStatus::incomplete,
          fmt::format("{} of freed GPU memory did not come back, and too little is left to find out why.",
                      format_bytes(missing))};
}

}  // namespace gpuinfo::alloc_test
