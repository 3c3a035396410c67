#pragma once

#include <functional>
#include <optional>

#include "job/model/history.hpp"

// A history of any length, thinned to a few thousand moments. Each value is the exact one of its moment, and the
// moments include every stretch's highest, so thinning loses no peak.
namespace gpuinfo::job::measure {

struct Timeline {
  bool is_in_time = false;  // if not, the positions count events
  std::vector<model::Moment> moments{};
  std::vector<double> positions{};
  std::vector<std::uint64_t> requested_bytes{};
  std::vector<std::uint64_t> reserved_bytes{};
  std::vector<double> failures{};  // positions; at most one in a stretch
};

// Cuts the history into `stretch_count` stretches twice: evenly in time, and evenly in events, since a job allocates in
// bursts.
Timeline timeline_of(const model::DeviceRecording& device, const model::History& history,
                     const std::vector<std::uint64_t>& requested_by_moment, std::size_t stretch_count);

struct Layer {
  std::optional<std::uint32_t> key;  // none for the sum of all that got no layer of their own
  std::vector<std::uint64_t> bytes;  // at each of the moments
};

// Splits the live memory by each allocation's key. The `most_keys` keys with the highest peaks get a layer each, in key
// order, and one more layer has the rest.
std::vector<Layer> layers_of(const model::History& history, const std::vector<model::Moment>& moments,
                             std::size_t most_keys,
                             const std::function<std::uint32_t(const model::Allocation&)>& key_of);

}  // namespace gpuinfo::job::measure
