#include "cli/views/alloc_test.hpp"

#include <fmt/format.h>

namespace gpuinfo::cli {
namespace {

Table allocator_table(const std::vector<alloc_test::AllocatorTiming>& allocators) {
  Table table{.identified_by = {"name"}};
  for (const auto& each : allocators) {
    const auto requested = each.peak_reserved_bytes.map([&](std::uint64_t) { return each.peak_requested_bytes; });
    table.rows.push_back(
        Record{}
            .add("name", "Allocator", each.name)
            .add("seconds_per_pair", "Median", each.per_pair)
            .add("tail_seconds_per_pair", "p99", each.tail_per_pair)
            .add_data("pairs", each.pairs)
            .add("peak_requested_bytes", "Requested", requested)
            .add("peak_reserved_bytes", "Reserved", each.peak_reserved_bytes)
            .add("overhead_ratio", "Overhead", each.peak_reserved_bytes.map([&](std::uint64_t reserved) {
              return ratio(reserved, each.peak_requested_bytes) - 1;
            })));
  }
  return table;
}

Record statistics_fields(const PoolStatistics& statistics) {
  return Record{}
      .add("allocated_bytes", "Allocated", statistics.allocated_bytes)
      .add("allocated_buffers", "Allocated buffers", statistics.allocated_buffers)
      .add("locked_bytes", "Locked", statistics.locked_bytes)
      .add("locked_buffers", "Locked buffers", statistics.locked_buffers)
      .add("peak_allocated_bytes", "Peak allocated", statistics.peak_allocated_bytes)
      .add("peak_locked_bytes", "Peak locked", statistics.peak_locked_bytes)
      .add("largest_free_block_bytes", "Largest free block", statistics.largest_free_block_bytes)
      .add("cache_hits", "Cache hits", statistics.cache_hits)
      .add("cache_misses", "Cache misses", statistics.cache_misses);
}

Table block_table(const std::vector<BlockInfo>& blocks) {
  Table table;
  for (const auto& block : blocks) {
    table.rows.push_back(Record{}
                             .add("address", "Pointer", fmt::format("{:#x}", block.address))
                             .add("size_bytes", "Size", block.bytes)
                             .add("buffer_lock", "Buffer lock", block.buffer_lock)
                             .add("user_lock", "User lock", block.user_lock));
  }
  return table;
}

}  // namespace

Record allocation_fields(const alloc_test::Result& result, const alloc_test::Options& options, bool verbose) {
  Record fields;
  fields.add("free_bytes", "Reported free", result.budget.free_bytes)
      .add("largest_allocation_bytes", "Largest allocation",
           result.capacity.map(&alloc_test::Capacity::largest_allocation_bytes))
      .shown_if(result.capacity)
      .add("obtainable_bytes", "Total allocatable", result.capacity.map(&alloc_test::Capacity::obtainable_bytes))
      .shown_if(result.capacity)
      .add_data("search_limited", result.budget.neighbour != load::Neighbour::none)
      .add("seed", "Seed", format_hex(options.seed))
      .shown_if(result.capacity)
      .add_data("live_buffers", result.live_buffers)
      .add("allocators",
           options.trace ? "Time for one free and one allocation, replaying the trace"
                         : fmt::format("Time for one free and one allocation, among {}",
                                       format_count(result.live_buffers, "live buffer")),
           allocator_table(result.allocators));
  if (result.statistics)
    fields.add("pool", "gpuinfo's pool at the end of the churn test", statistics_fields(*result.statistics))
        .shown_at(Detail::verbose);
  if (verbose) fields.add("buffers", "The pool's buffers at the end of the churn test", block_table(result.blocks));
  return fields;
}

}  // namespace gpuinfo::cli
