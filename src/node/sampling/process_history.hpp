#pragma once

#include <map>
#include <vector>

#include "core/units.hpp"
#include "node/gpu.hpp"

namespace gpuinfo::node {

// One process on one GPU, over the rounds of a watch.
struct ProcessCourse {
  std::string gpu;  // its label
  HostProcess host;
  std::uint64_t first_bytes = 0;
  std::uint64_t last_bytes = 0;
  std::uint64_t peak_bytes = 0;
  Seconds first_seen{};
  Seconds last_seen{};
  bool has_ended = false;

  [[nodiscard]] std::int64_t growth_bytes() const { return static_cast<std::int64_t>(last_bytes - first_bytes); }
  [[nodiscard]] Reading<double> growth_bytes_per_second() const;
};

// Each process's GPU memory during a watch. Of the ended processes, only those with the highest peaks are
// kept.
class ProcessHistory {
 public:
  void add_round(const Node& node, Seconds time);

  // Unknown if the driver does not say what the process holds.
  [[nodiscard]] Reading<ProcessCourse> of(const Gpu& gpu, const GpuProcess& process) const;

  // The highest peak first.
  [[nodiscard]] std::vector<ProcessCourse> all() const;

 private:
  void add_gpu(const Gpu& gpu, Seconds time);

  std::map<std::string, std::map<std::uint32_t, ProcessCourse>> living_;  // by GPU and PID
  std::vector<ProcessCourse> ended_;
};

}  // namespace gpuinfo::node
