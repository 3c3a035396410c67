#include "job/record/host_view.hpp"

#include <algorithm>
#include <utility>

#include "job/model/trend_totals.hpp"
#include "process/signals.hpp"

namespace gpuinfo::job::record {
namespace {

constexpr Seconds host_sample_interval{0.1};

// A killed process gives up its memory at once, but may take seconds to close the driver.
constexpr Seconds longest_from_kill_to_death{3};
// After one rank is killed, torchrun gives the others 30 s to end.
constexpr Seconds longest_from_kill_to_end{60};

}  // namespace

HostView::HostView(const node::Host& host) : host_{host}, kill_count_{node::read_oom_kill_count(host)} {}

void HostView::follow(pid_t ancestor, HostSampler::Ancestor counts) {
  const auto sample_until_ended = [ancestor, counts](const process::Channel& channel) {
    setpgid(0, 0);  // the job may survive a signal to its group, and so must the sampler
    HostSampler sampler{ancestor, counts};
    while (!channel.await_request(host_sample_interval) && !process::stop_requested())
      channel.send(sampler.next_sample());
  };
  worker_.emplace(sample_until_ended,
                  [this](std::string_view message) { add(process::wire::decode<HostSample>(message)); });
}

void HostView::collect() {
  if (worker_) worker_->collect();
}

void HostView::add(const HostSample& sample) {
  look_for_kills(sample.lost_a_process);
  if (sample.resident_bytes == 0) return;
  peak_bytes_ = std::max(peak_bytes_, sample.resident_bytes);
  stretch_floor_ = std::min(stretch_floor_, sample.anonymous_bytes);
  if (++in_stretch_ < stretch_length_) return;
  in_stretch_ = 0;
  floors_.push_back(std::exchange(stretch_floor_, UINT64_MAX));
  ends_.push_back(sample.time);
  if (ends_.size() < model::most_stretches) return;
  stretch_length_ *= 2;
  model::merge_pairs(floors_, std::ranges::min);
  model::merge_pairs(ends_, std::ranges::max);
}

// The count also has the kills of other jobs. One is of this job if it loses a process right then.
void HostView::look_for_kills(bool lost_a_process) {
  const auto count = node::read_oom_kill_count(host_);
  if (!count || !kill_count_) return;
  if (*count > *kill_count_) since_kill_.emplace();
  kill_count_ = count;
  if (lost_a_process && since_kill_ && since_kill_->elapsed() < longest_from_kill_to_death)
    since_kill_in_job_ = since_kill_;
}

void HostView::note_end(std::uint64_t peak_of_command_bytes) {
  peak_bytes_ = std::max(peak_bytes_, peak_of_command_bytes);
  look_for_kills(true);
  kill_preceded_end_ = since_kill_in_job_ && since_kill_in_job_->elapsed() < longest_from_kill_to_end;
}

model::HostMemory HostView::read(const model::JobOutcome& job) const {
  model::HostMemory memory{Unknown{"no sample showed the job"}, false, floors_, ends_};
  if (peak_bytes_ > 0) memory.peak_bytes = peak_bytes_;
  if (job.was_attached_to) {
    memory.ended_by_oom_killer = Unknown{"only the job's parent learns how it ended"};
  } else if (job.exit_code.value_or(0) != 0) {
    memory.ended_by_oom_killer =
        kill_count_ ? Reading{kill_preceded_end_} : Unknown{"the kernel does not count its kills"};
  }
  return memory;
}

}  // namespace gpuinfo::job::record
