#pragma once

#include <optional>
#include <vector>

#include "core/reading.hpp"
#include "job/diagnose/out_of_memory.hpp"
#include "job/diagnose/profile.hpp"
#include "job/measure/call_tree.hpp"
#include "job/measure/timeline.hpp"

namespace gpuinfo::job::diagnose {

// How much detail the charts get. The default suits the terminal.
struct Resolution {
  std::size_t stretch_count = 64;
  std::size_t call_node_count = 0;  // with 0, the Composition is left empty
};

// What the memory consisted of, for the HTML report. Each layer has a value for each of the timeline's moments.
struct Composition {
  std::vector<measure::Layer> by_role{};
  std::vector<measure::Layer> by_site{};
  std::vector<measure::CallNode> at_peak{};
  std::vector<measure::CallNode> at_failure{};  // at the last failure
  std::vector<measure::CallNode> at_end{};
};

enum class Coverage : std::uint8_t { none, partial, whole };

struct Totals {
  Reading<std::uint64_t> reserved_bytes{};
  Reading<std::uint64_t> allocated_bytes{};
  std::uint64_t requested_bytes = 0;
  Reading<std::uint64_t> largest_free_block_bytes{};
  std::uint64_t private_pool_bytes = 0;
  bool expandable = false;
};

struct Analysis {
  model::Source source = model::Source::pytorch;
  Coverage coverage = Coverage::none;
  std::uint64_t reserved_at_start_bytes = 0;
  Totals at_end{};
  Reading<std::uint64_t> peak_requested_bytes{};
  model::Moment peak_moment = 0;
  Seconds peak_start{};  // on the clock of TraceEvent::time
  Seconds peak_end{};
  Reading<std::uint64_t> peak_reserved_bytes{};
  Reading<std::uint64_t> pool_peak_reserved_bytes{};  // had gpuinfo's pool served the same allocations
  Reading<infer::RoleBytes> peak_roles{};
  std::uint64_t out_of_memory_count = 0;
  std::vector<OutOfMemory> out_of_memory{};           // the first and the last ones, if there are very many
  std::vector<model::Segment> segments_at_failure{};  // at the last one, and only for PyTorch
  std::vector<model::SiteUse> sites{};
  std::map<model::SiteId, std::string> holders{};  // of the largest sites' live blocks, by a census
  std::optional<infer::Growth> leak{};
  measure::Timeline timeline{};
  Composition composition{};

  [[nodiscard]] bool ran_out_by_leak() const {
    return !out_of_memory.empty() && out_of_memory.back().diagnosis == Diagnosis::leak;
  }
};

Analysis analyze(const Profile& profile, int device_index, const Surroundings& surroundings = {},
                 Resolution resolution = {});

}  // namespace gpuinfo::job::diagnose
