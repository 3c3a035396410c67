#pragma once

#include <set>

#include "job/record/fault_watch.hpp"
#include "job/record/inside_view.hpp"
#include "node/sampling/telemetry.hpp"
#include "node/survey.hpp"
#include "process/worker.hpp"

namespace gpuinfo::job::record {

// Samples the job and the GPU's other processes (its neighbours) through NVML. A worker process makes the calls, so a
// slow or hung driver does not block gpuinfo.
class OutsideView {
 public:
  // The job is `ancestor` and all that descend from it. Without a tracer, `inside` is null.
  OutsideView(const node::Scope& scope, pid_t ancestor, GpuList& gpus, InsideView* inside);

  [[nodiscard]] std::vector<int> descriptors() const { return worker_.open_descriptors(); }
  void collect();

  // Has the GPUs' counters of faults read once more.
  void note_failure_of_job();

  // True once there is a sample and none is outstanding for a refused request or a crash, or once the sampler has
  // ended.
  [[nodiscard]] bool is_up_to_date() const;
  [[nodiscard]] const std::optional<node::Versions>& versions() const { return versions_; }
  [[nodiscard]] bool has_seen_job_on(int place) const;
  [[nodiscard]] bool has_listed(int place) const { return sampled_.contains(place); }

  void stop();

  // Fills in the `outside` of each of the run's `gpus`, which must be those of the list.
  void read_into(model::RunRecording& run) const;

 private:
  struct Round;
  static void sample_until_asked_to_end(const node::Scope& scope, const process::Channel& channel);

  using Holders = std::map<std::uint32_t, model::Holder>;

  struct Sampled {
    FaultWatch faults{};
    Holders processes{};
    Holders neighbours{};
    std::optional<std::uint64_t> peak_bytes{};
    std::optional<Unknown> unreadable{};
    bool missed_job = false;  // a sample lacked the job, although the tracer saw it hold memory throughout
    node::SensorSummary utilization{};
    node::SlowdownCounts slowdowns{};
    std::uint64_t rounds = 0;
    std::uint64_t rounds_per_point = 1;
    std::uint64_t earlier_event_count = 0;
    model::Neighbourhood earlier{};
    std::optional<Seconds> refusal_noted{};
    std::set<std::uint32_t> pids_before_job{};
  };

  void add_round(const Round& round);
  void add_sample(Seconds start, const node::Gpu& gpu, const node::Gpu& whole);
  void tell_inside_view(int place, Seconds start, const std::vector<node::GpuProcess>& listed);
  void add_use(int place, std::uint64_t bytes);
  void note_neighbourhood(int place, Seconds start, model::Neighbourhood now);
  bool is_of_job(const node::HostProcess& process);
  void read_gpu(int place, model::RunRecording& run) const;

  pid_t ancestor_;
  GpuList& gpus_;
  InsideView* inside_;
  bool pids_may_be_foreign_;
  std::optional<node::Versions> versions_;
  std::optional<Problem> nvml_problem_;
  std::optional<Problem> sampler_problem_;
  std::map<int, Sampled> sampled_;
  Holders unseen_by_tracer_;
  // The job's PIDs in the previous sample, so that a process that has just died is not taken for a neighbour.
  std::set<std::uint32_t> listed_of_job_;
  std::set<std::uint32_t> listed_now_;
  std::set<int> places_with_crash_;
  std::size_t awaited_fault_readings_ = 0;
  process::Worker worker_;
};

}  // namespace gpuinfo::job::record
