#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "job/infer/stack_traits.hpp"
#include "job/model/census.hpp"

// Interprets one device's history as a job that trains or runs a model.
namespace gpuinfo::job::infer {

// Spans from the pass's first allocation to its last, or to the request that failed.
struct BackwardPass {
  model::Moment first = 0;
  model::Moment last = 0;
  bool interrupted = false;
};

// How many tensors there are of each size in bytes.
using SizeCounts = std::map<std::uint64_t, std::uint64_t>;

class Job {
 public:
  Job(const model::DeviceRecording& device, const model::History& history, const std::vector<StackTraits>& traits,
      std::span<const model::Census> censuses = {});

  [[nodiscard]] const model::History& history() const { return *history_; }
  [[nodiscard]] Seconds time_of(model::Moment moment) const;
  [[nodiscard]] model::Moment whole_since(model::Moment moment) const { return model::whole_since(*device_, moment); }
  [[nodiscard]] bool has_stacks() const { return has_stacks_; }

  // What the job itself said of the block, in the latest census that found it.
  [[nodiscard]] std::optional<model::Use> use_of(const model::Allocation& allocation) const;
  // The same, but `unused` only at a failure: a model that has done its work is still the model.
  [[nodiscard]] std::optional<model::Use> use_at(model::Moment moment, const model::Allocation& allocation) const;

  [[nodiscard]] const StackTraits& traits(model::StackId stack) const { return (*traits_)[stack]; }
  [[nodiscard]] CallId call_of(const model::Allocation& allocation) const { return traits(allocation.stack).call; }
  [[nodiscard]] Phase phase_of_request(model::StackId stack) const;
  [[nodiscard]] Phase phase_of(const model::Allocation& allocation) const;

  // The call whose request was refused at this moment, if any.
  [[nodiscard]] std::optional<CallId> refused_call(model::Moment moment) const;

  // The allocations with after < born <= until.
  [[nodiscard]] std::span<const model::Allocation> born_between(model::Moment after, model::Moment until) const;

  [[nodiscard]] const std::vector<BackwardPass>& backward_passes() const { return passes_; }
  [[nodiscard]] bool outlives_its_backward_pass(const model::Allocation& allocation) const;

  // For each size, the most tensors that any backward pass left live. These are the gradients, and perhaps a temporary
  // or two.
  [[nodiscard]] const SizeCounts& gradient_sizes() const { return gradient_sizes_; }

  // The optimizer's calls that allocate its state, as opposed to temporaries.
  [[nodiscard]] const std::set<CallId>& optimizer_state_calls() const { return state_calls_; }

  // The moment of the job's first computation, or `never` if the job shows no sign of a model.
  [[nodiscard]] model::Moment end_of_setup() const { return end_of_setup_; }

 private:
  void find_backward_passes();
  void count_gradient_sizes();
  void find_optimizer_state_calls();
  [[nodiscard]] model::Moment find_end_of_setup() const;

  const model::DeviceRecording* device_;
  const model::History* history_;
  const std::vector<StackTraits>* traits_;
  std::span<const model::Census> censuses_;
  bool has_stacks_;
  std::vector<BackwardPass> passes_;
  SizeCounts gradient_sizes_;
  std::set<CallId> state_calls_;
  model::Moment end_of_setup_ = model::never;
};

}  // namespace gpuinfo::job::infer
