#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/check.hpp"
#include "diagnostics/peer/peer.hpp"
#include "load/harness.hpp"
#include "load/measure.hpp"
#include "load/task_kernels.hpp"
#include "process/process_mutex.hpp"

namespace gpuinfo::bench {

enum class Quantity : std::uint8_t { bytes_per_second, seconds, flops };

struct Benchmark {
  std::string_view name;
  std::string_view group;
  Quantity quantity;
  std::string_view measures;
};

std::span<const Benchmark> benchmarks();
const Benchmark& benchmark_named(std::string_view name);

// The benchmarks that a name selects. It may be a benchmark's full name, a group, or a prefix that ends before a dot.
// Empty if the name is unknown.
std::vector<std::string> expand_name(std::string_view name);

struct Options {
  std::vector<std::string> names{};  // full names; if empty, all benchmarks
  std::optional<std::uint64_t> size_bytes{};
  bool sweep = false;

  [[nodiscard]] bool wants(std::string_view name) const;
  [[nodiscard]] bool wants_group(std::string_view group) const;
};

inline constexpr std::string_view another_process = "another process";

struct CurvePoint {
  std::uint64_t size_bytes = 0;
  double value = 0;
};

// What holds a healthy GPU back.
struct Handicap {
  std::string cause;
  double share_left = 0;  // of the normal rate, at the least
};

struct Figure {
  std::string name;
  double value = 0;  // in the benchmark's quantity
  double noise_ratio = 0;
  std::size_t samples = 0;
  std::uint64_t size_bytes = 0;
  Reading<double> peak{Unknown{"this benchmark has no physical limit to compare with"}};
  // A valid figure is at most this multiple of `peak`. L2 hits and boost clocks can lift a figure above its peak.
  double highest_possible_share = 1;
  load::DataVerdict data{};
  std::vector<std::string> disturbances{};
  std::vector<CurvePoint> curve{};
  std::optional<Handicap> handicap{};  // these two are only for compute figures
  Reading<double> sm_hertz{};

  [[nodiscard]] Reading<double> peak_ratio() const;

  // Whether the figure has a lower bound, below which its check warns.
  [[nodiscard]] bool has_norm() const;

  // False if the figure's data was wrong or unverified, or if the figure is above the physical limit.
  [[nodiscard]] bool valid() const;
};

// The PCIe link as it was during a transfer.
struct LoadedLink {
  node::PcieLink link{};
  Reading<unsigned> slot_width{};
  Reading<bool> virtualized{};
  unsigned least_lanes_built = 0;    // for a card that may have fewer lanes than it reports; otherwise 0
  Reading<std::string> numa_cpus{};  // the CPUs that the transfers were run from
};

struct Result {
  std::vector<Figure> figures{};
  std::optional<LoadedLink> link{};  // only where PCIe is the path to the host

  std::vector<std::string> left_out{};  // benchmarks that need more memory than may be taken beside a job
  std::vector<std::string> lacking{};   // tensor types that were asked for, and that this GPU or build does not have
  std::string running{};
  load::MemoryBudget budget{};
};

// Runs every benchmark but peer.copy, in a worker. GPUs take turns at the transfers, because they may share a PCIe
// switch.
void run_benchmarks(const load::TargetGpu& target, const Options& options, const process::ProcessMutex& transfer_mutex,
                    const load::Publish<Result>& publish);

struct Requirement {
  std::string name;
  double value = 0;  // the minimum, or for a latency the maximum
};

// A check for each group that ran, for the link, and for each requirement.
std::vector<Check> judge(const Result& result, const std::vector<Requirement>& requirements, const node::Identity& gpu);

// Compares the figures with those of the node's other GPUs of the same model. Empty if no figure can be compared.
std::optional<Check> check_against_siblings(const Result& own, const std::vector<const Result*>& identical,
                                            double allowed_gap);

// Checks the requirements on peer.copy against the slowest direction.
std::vector<Check> check_peer_requirements(const peer::Result& peers, const std::vector<Requirement>& requirements);

// What the link can carry in one direction.
Reading<double> bytes_per_second_of(const node::PcieLink& link);

std::string format_figure(double value, const std::string& benchmark);

}  // namespace gpuinfo::bench
