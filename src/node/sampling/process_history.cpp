#include "node/sampling/process_history.hpp"

#include <algorithm>

namespace gpuinfo::node {
namespace {

constexpr std::size_t most_ended_courses = 64;

}  // namespace

Reading<double> ProcessCourse::growth_bytes_per_second() const {
  if (last_seen <= first_seen) return Unknown{"the process was seen only once"};
  return static_cast<double>(growth_bytes()) / (last_seen - first_seen).count();
}

void ProcessHistory::add_round(const Node& node, Seconds time) {
  for (const auto* gpu : all_with_instances(node.gpus)) {
    // If the process list could not be read, do not conclude that the GPU's processes have ended.
    if (gpu->processes) add_gpu(*gpu, time);
  }
  std::ranges::stable_sort(ended_, std::greater{}, &ProcessCourse::peak_bytes);
  if (ended_.size() > most_ended_courses) ended_.erase(ended_.begin() + most_ended_courses, ended_.end());
}

void ProcessHistory::add_gpu(const Gpu& gpu, Seconds time) {
  auto& living = living_[label_of(gpu)];
  auto earlier = std::exchange(living, {});
  for (const auto& process : *gpu.processes) {
    const auto pid = process.host.pid;
    living.insert(earlier.extract(pid));
    if (!process.used_bytes) continue;
    const auto bytes = *process.used_bytes;
    auto& course =
        living.try_emplace(pid, ProcessCourse{label_of(gpu), process.host, bytes, bytes, bytes, time}).first->second;
    course.last_bytes = bytes;
    course.peak_bytes = std::max(course.peak_bytes, bytes);
    course.last_seen = time;
  }
  for (auto& [pid, course] : earlier) ended_.emplace_back(std::move(course)).has_ended = true;
}

Reading<ProcessCourse> ProcessHistory::of(const Gpu& gpu, const GpuProcess& process) const {
  return process.used_bytes.map([&](std::uint64_t) { return living_.at(label_of(gpu)).at(process.host.pid); });
}

std::vector<ProcessCourse> ProcessHistory::all() const {
  auto courses = ended_;
  for (const auto& [gpu, living] : living_) {
    for (const auto& [pid, course] : living) courses.push_back(course);
  }
  std::ranges::stable_sort(courses, std::greater{}, &ProcessCourse::peak_bytes);
  return courses;
}

}  // namespace gpuinfo::node
