#pragma once

#include "job/model/run_recording.hpp"
#include "job/record/host_sampler.hpp"
#include "node/host/host.hpp"
#include "process/worker.hpp"

namespace gpuinfo::job::record {

// Follows the job's host memory, and the kernel's count of processes that it killed for lack of memory.
class HostView {
 public:
  // Make this before the job starts, so that it knows the earlier count.
  explicit HostView(const node::Host& host);

  void follow(pid_t ancestor, HostSampler::Ancestor counts);
  void collect();

  // `peak_of_command_bytes` is the kernel's figure for the command, which no sample has to catch.
  void note_end(std::uint64_t peak_of_command_bytes);

  [[nodiscard]] model::HostMemory read(const model::JobOutcome& job) const;

 private:
  void add(const HostSample& sample);
  void look_for_kills(bool lost_a_process);

  const node::Host& host_;
  std::optional<std::uint64_t> kill_count_;
  std::optional<Stopwatch> since_kill_;
  std::optional<Stopwatch> since_kill_in_job_;
  bool kill_preceded_end_ = false;
  std::uint64_t peak_bytes_ = 0;
  std::vector<std::uint64_t> floors_;
  std::vector<Seconds> ends_;
  std::uint64_t stretch_floor_ = UINT64_MAX;
  std::size_t stretch_length_ = 1;
  std::size_t in_stretch_ = 0;
  std::optional<process::Worker> worker_;
};

}  // namespace gpuinfo::job::record
