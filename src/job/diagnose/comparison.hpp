#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/check.hpp"
#include "job/diagnose/analysis.hpp"

// Compares recordings: the ranks of one job, or a run and its baseline.
namespace gpuinfo::job::diagnose {

// The summary of a device that is kept once its file has been read. It describes the peak, or the final state if the
// file has no history.
struct Footprint {
  std::string title;
  int device_index = 0;
  bool is_of_peak = false;
  std::uint64_t requested_bytes = 0;
  Reading<infer::RoleBytes> roles{};
  std::map<model::Frame, std::uint64_t> bytes_by_site{};
  std::optional<Diagnosis> failure{};  // of the last failure
};

Footprint footprint_of(std::string title, int device_index, const Analysis& analysis, const model::Sites& sites);

struct Increase {
  std::string name;
  std::uint64_t before_bytes = 0;
  std::uint64_t after_bytes = 0;

  [[nodiscard]] std::uint64_t bytes() const { return after_bytes - before_bytes; }
};

// The largest first. A line that has only moved within its function is still the same site.
std::vector<Increase> sites_that_grew(const Footprint& before, const Footprint& after);

struct OddRank {
  std::optional<std::size_t> place{};
  Check check;
};

// Finds a rank that ran out of memory while others did not, or else one that needs clearly more than the others.
OddRank find_odd_rank(const std::vector<Footprint>& ranks);

}  // namespace gpuinfo::job::diagnose
