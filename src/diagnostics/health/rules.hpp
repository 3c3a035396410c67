#pragma once

#include <optional>
#include <vector>

#include "core/check.hpp"
#include "core/units.hpp"
#include "diagnostics/bench/bench.hpp"
#include "diagnostics/node/gpu.hpp"

// Pure rules from readings to checks. docs/checks.md has them in words.
namespace gpuinfo::health {

struct Thresholds {
  std::uint64_t retired_pages = 63;
  std::uint64_t uncorrectable_remaps = 512;
  std::optional<double> celsius{};                    // if not given, the card's own slowdown threshold
  std::optional<std::uint64_t> replays_per_minute{};  // if not given, by the link's generation and width
  std::optional<std::uint64_t> nvlinks{};
  double peer_gap = 0.10;
};

// A counter's rise, and how long that took.
struct Rise {
  std::uint64_t count = 0;
  Seconds over{};
};

// All the rules that need only one look at the counters.
std::vector<Check> check_counters(const Gpu& gpu, const Thresholds& thresholds);

Check check_replays(const Reading<Rise>& replays, const PcieLink& link, const Thresholds& thresholds);

// `where` completes "No Xid …".
Check check_xids(std::string id, const Reading<std::vector<unsigned>>& xids, const std::string& where);

Check check_idle(const Gpu& gpu);

// Whether the GPU has no process and little memory in use, yet counts as busy: a job has only just ended.
bool is_settling(const Gpu& gpu);

// These compare a GPU with the others of its model on the node.
Check check_nvlinks(const Gpu& gpu, const std::vector<const Gpu*>& identical, const Thresholds& thresholds);
std::optional<Check> check_against_peers(const bench::Result& own, const std::vector<const bench::Result*>& identical,
                                         const Thresholds& thresholds);

// A tampered NVML can list one card several times.
std::optional<Check> check_distinct(const std::vector<Gpu>& gpus);

}  // namespace gpuinfo::health
