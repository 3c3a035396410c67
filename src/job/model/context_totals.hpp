#pragma once

#include <map>

#include "job/model/run_recording.hpp"

namespace gpuinfo::job::model {

// Negative for a process in another PID namespace.
using ProcessId = std::int32_t;

// Follows what each of a job's processes takes of one GPU beyond its requests. That comes from the tracer where it
// keeps a ledger, and otherwise from NVML's samples.
class ContextTotals {
 public:
  // Beyond this, neighbouring levels are merged.
  static constexpr std::size_t most_levels = 1024;

  enum class Memory : std::uint8_t { plain, driver_pool };

  void begin_process(ProcessId process, Seconds time);
  void end_process(ProcessId process, Seconds time);
  void add_request(ProcessId process, std::uint64_t bytes, Memory memory);
  void remove_request(ProcessId process, std::uint64_t bytes, Memory memory);

  void take_measurement(ProcessId process, ContextLevel level, Contexts::Knowledge knowledge);
  // What NVML says that each process uses in all. Call this for every sample, in order.
  void take_sample(const std::map<ProcessId, std::uint64_t>& used_bytes, Seconds time);

  [[nodiscard]] std::vector<ProcessId> processes() const;
  [[nodiscard]] RestOfJob rest_of_job(ProcessId process) const;
  [[nodiscard]] Contexts read() const;

 private:
  struct Range {
    std::uint64_t least = 0;
    std::uint64_t most = 0;
  };

  struct Process {
    Seconds start{};
    std::uint64_t plain_bytes = 0;
    std::uint64_t pooled_bytes = 0;
    std::uint64_t peak_pooled_bytes = 0;  // the driver's pool may keep what is freed to it
    Range before_sample{};                // of its requests, in the intervals before and after the pending sample
    Range after_sample{};
    std::optional<ContextLevel> pending_sample{};
    std::uint64_t context_bytes = 0;
    Contexts::Knowledge knowledge = Contexts::Knowledge::partial;
    bool measures_itself = false;

    [[nodiscard]] std::uint64_t requested_bytes() const { return plain_bytes + peak_pooled_bytes; }
  };

  struct Change {
    Seconds time;
    std::int64_t bytes;
  };

  void settle_sample(Process& process);
  void resize(Process& process, ContextLevel level);

  std::map<ProcessId, Process> processes_;
  std::vector<Change> changes_;  // sorted by time
  Contexts::Knowledge knowledge_of_ended_ = Contexts::Knowledge::whole;
};

}  // namespace gpuinfo::job::model
