#pragma once

#include <map>
#include <set>
#include <span>
#include <string>
#include <unordered_map>

#include "job/diagnose/run_analysis.hpp"

// How a job's memory depends on its size. The peak is no smooth function of that: at a small batch it is in the
// optimizer's step, and at a large one at the end of the forward pass. But what is live whenever one stack allocates is
// a polynomial. So each stack is extrapolated by itself, and the peak is the highest of them.
namespace gpuinfo::job::fit {

struct StackDemand {
  std::uint64_t live_bytes = 0;             // the most that was live just after one of its allocations
  std::set<std::uint64_t> request_sizes{};  // the largest few
};

// By a hash of the stack's frames, which is the same in every trial.
using PoolDemand = std::unordered_map<std::size_t, StackDemand>;

// What one trial asked of one GPU.
struct GpuDemand {
  std::uint64_t card_bytes = 0;
  diagnose::Need need{};
  std::map<std::string, PoolDemand> pools{};  // the driver's blocks stand in, if the job has no pool
  std::uint64_t withheld_bytes = 0;           // the part of `card_bytes` that trials leave to the driver
};

GpuDemand demand_of(const diagnose::RunProfile& profile, const diagnose::GpuAnalysis& analysis);

struct Point {
  double value = 0;
  const GpuDemand* demand = nullptr;
};

// The need at a larger value, from at least two points in rising order.
class Extrapolation {
 public:
  explicit Extrapolation(std::span<const Point> points);

  [[nodiscard]] double need_at(double value) const;
  [[nodiscard]] bool is_flat() const { return is_flat_; }

 private:
  // In the distance from the last point.
  struct Parabola {
    double constant = 0;
    double linear = 0;
    double quadratic = 0;
  };

  [[nodiscard]] double demand_at(double value) const;

  Point last_;
  std::vector<std::vector<Parabola>> pools_;
  bool is_flat_ = true;
};

}  // namespace gpuinfo::job::fit
