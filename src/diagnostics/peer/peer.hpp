#pragma once

#include <array>
#include <optional>
#include <vector>

#include "load/harness.hpp"
#include "load/task_kernels.hpp"
#include "node/topology.hpp"

// Copies and verifies data between every pair of GPUs.
namespace gpuinfo::peer {

// An IOMMU can break one of these and leave the others working.
enum class Method : std::uint8_t { copy_engine, kernel_reads, kernel_writes };
inline constexpr std::array all_methods{Method::copy_engine, Method::kernel_reads, Method::kernel_writes};

struct Options {
  bool thorough = false;  // more samples, and all pairs at once
  std::optional<std::uint64_t> size_bytes{};
};

// The transfers of one method in one direction.
struct Transfers {
  load::DataVerdict data{};
  std::vector<double> seconds{};  // one for each timed transfer

  void add(const load::DataVerdict& more);
  [[nodiscard]] Reading<double> bytes_per_second(std::uint64_t bytes) const;  // none unless all the data was right
  [[nodiscard]] double noise_ratio() const;
};

// `from` and `to` are indices into the group's list of members.
struct Direction {
  std::size_t from = 0;
  std::size_t to = 0;
  bool direct = false;  // if not, only the copy engine can be used, and the driver copies through host memory
  std::uint64_t bytes = 0;
  node::Connection connection{};
  Reading<double> peak_bytes_per_second{};  // the limit of the pair's links
  bool disturbed = false;                   // by another process on either GPU
  std::array<Transfers, all_methods.size()> by_method{};
  Transfers all_at_once{};
  Seconds start_cost{};  // the time of the smallest copy

  [[nodiscard]] const Transfers& by(Method method) const { return by_method.at(static_cast<std::size_t>(method)); }
  [[nodiscard]] Reading<double> copy_rate() const { return by(Method::copy_engine).bytes_per_second(bytes); }
};

struct Member {
  Reading<bool> iommu_translates{};
  Reading<double> all_at_once_bytes_per_second{};  // this GPU's send rate while all pairs run
};

struct Result {
  std::vector<Member> members{};
  std::vector<Direction> directions{};  // by `from`, and then by `to`
  bool finished = false;
};

// The result is kept up to date as the load runs.
load::GroupLoad group_load(const Options& options, Result& result);

// For each direction, why it counts as too slow, or an empty string if it does not.
std::vector<std::string> reasons_for_slowness(const std::vector<Direction>& directions);

// Makes bench.peer, which judges the data, and bench.peer_rate.
std::vector<Check> judge(const Result& result, const load::GroupOutcome& group);

// Schedules every pair of GPUs exactly once, in rounds whose pairs share no GPU.
using Pair = std::pair<std::size_t, std::size_t>;
std::vector<std::vector<Pair>> disjoint_rounds(std::size_t gpu_count);

}  // namespace gpuinfo::peer
