#include "job/infer/roles.hpp"

#include <algorithm>

#include "core/cancellation.hpp"

namespace gpuinfo::job::infer {
namespace {

using Tensors = std::vector<Tensor*>;

std::uint64_t count_of(const SizeCounts& counts, std::uint64_t bytes) {
  const auto found = counts.find(bytes);
  return found == counts.end() ? 0 : found->second;
}

SizeCounts sizes_of(const Tensors& tensors) {
  SizeCounts counts;
  for (const auto* tensor : tensors) ++counts[tensor->allocation->bytes];
  return counts;
}

// Gives the role to the oldest tensors of each size, as many as the quota says.
void assign_by_size(const Tensors& tensors, SizeCounts quota, Role role) {
  for (auto* tensor : tensors) {
    const auto left = quota.find(tensor->allocation->bytes);
    if (left == quota.end() || left->second == 0) continue;
    --left->second;
    tensor->role = role;
  }
}

// A tensor allocated before `step_start` is an activation only if the model's forward pass allocated it.
Role role_outside_model_state(const model::Allocation& allocation, const Job& job, const JobState& state,
                              model::Moment step_start) {
  const auto& traits = job.traits(allocation.stack);
  const auto phase = job.phase_of(allocation);
  if (traits.is_workspace) return Role::other;
  if (state.growths.cache_calls.contains(traits.call) || (traits.names_cache && job.backward_passes().empty()))
    return Role::cache;
  const bool is_of_step = (phase == Phase::plain || is_in_backward_pass(phase)) && allocation.born >= step_start;
  return phase == Phase::forward || is_of_step ? Role::activations : Role::other;
}

// By a census, or else by the frames of its stack.
std::optional<Role> known_role(const model::Allocation& allocation, const Job& job, model::Moment moment) {
  if (const auto use = job.use_at(moment, allocation); use > model::Use::other) {
    constexpr std::array roles{Role::other,      Role::other,     Role::parameters,
                               Role::parameters, Role::gradients, Role::optimizer};
    return roles.at(static_cast<std::size_t>(*use));
  }
  const auto& traits = job.traits(allocation.stack);
  if (traits.is_gradient_bucket) return Role::gradients;
  if (traits.phase == Phase::build && !traits.names_cache) return Role::parameters;
  if (traits.phase == Phase::optimizer && job.optimizer_state_calls().contains(traits.call)) return Role::optimizer;
  return std::nullopt;
}

// Each assign_ function considers only the tensors whose role is still `other`.
class RoleAssigner {
 public:
  RoleAssigner(const Job& job, JobState& state) : job_{job}, state_{state} {}

  void assign_model_state() {
    assign_known_roles();
    set_checkpoints_aside();
    assign_parameters_by_gradients();
    assign_unframed_optimizer_state();
    assign_parameters_by_repetition();
    state_.parameter_sizes = sizes_with(Role::parameters);
    assign_gradients();
  }

  // Needs the steps, and what grows from one to the next.
  void assign_the_rest() {
    const auto step_start = std::max(state_.steps.start_of_current() + 1, job_.end_of_setup());
    for (auto* tensor : unassigned([](const model::Allocation&) { return true; }))
      tensor->role = role_outside_model_state(*tensor->allocation, job_, state_, step_start);
  }

 private:
  template <class Filter>
  [[nodiscard]] Tensors unassigned(const Filter& filter) const {
    Tensors tensors;
    for (auto& tensor : state_.live) {
      cancellation_point(model::analysing);
      if (tensor.role == Role::other && !tensor.is_spare && filter(*tensor.allocation)) tensors.push_back(&tensor);
    }
    return tensors;
  }

  // The unassigned tensors whose stacks say nothing about their role.
  [[nodiscard]] Tensors unframed() const {
    return unassigned([&](const model::Allocation& each) {
      return job_.phase_of(each) == Phase::plain || (job_.phase_of(each) == Phase::unrecorded && !has_wrapped_);
    });
  }

  [[nodiscard]] SizeCounts sizes_with(Role role) const {
    SizeCounts counts;
    for (const auto& tensor : state_.live) {
      if (tensor.role == role) ++counts[tensor.allocation->bytes];
    }
    return counts;
  }

  void assign_known_roles() {
    for (auto& tensor : state_.live) {
      tensor.role = known_role(*tensor.allocation, job_, state_.moment).value_or(tensor.role);
      tensor.is_spare = job_.use_at(state_.moment, *tensor.allocation) == model::Use::unused;
    }
  }

  // A loaded tensor is no weight if a census found it outside the model, or if the model has built one of its size.
  void set_checkpoints_aside() {
    SizeCounts built;
    for (const auto& tensor : state_.live) {
      if (tensor.role == Role::parameters && !job_.traits(tensor.allocation->stack).is_loaded)
        ++built[tensor.allocation->bytes];
    }
    for (auto& tensor : state_.live) {
      const auto use = job_.use_at(state_.moment, *tensor.allocation);
      if (tensor.role == Role::parameters && job_.traits(tensor.allocation->stack).is_loaded &&
          use.value_or(model::Use::other) == model::Use::other && built.contains(tensor.allocation->bytes))
        tensor = {tensor.allocation, Role::other, true};
    }
  }

  // Each gradient has a parameter of its size.
  void assign_parameters_by_gradients() {
    auto missing = job_.gradient_sizes();
    for (const auto& [bytes, count] : sizes_with(Role::parameters))
      missing[bytes] = saturating_subtract(missing[bytes], count);
    auto candidates = unframed();
    // If the job built nn.Modules, a tensor from the training loop that has a gradient's size is input data, not a
    // weight.
    const bool has_modules = !sizes_with(Role::parameters).empty();
    std::erase_if(candidates, [&](const Tensor* each) {
      const auto& allocation = *each->allocation;
      return has_modules ? allocation.born > 0 && !job_.traits(allocation.stack).in_constructor
                         : allocation.born >= job_.end_of_setup() && !mirrors_gradients(each->allocation->bytes);
    });
    assign_by_size(candidates, missing, Role::parameters);

    const auto parameters = sizes_with(Role::parameters);
    for (const auto& [bytes, count] : job_.gradient_sizes()) {
      if (const auto matched = std::min(count, count_of(parameters, bytes)); matched > 0) trained_[bytes] = matched;
    }
    std::uint64_t counted_bytes = 0;
    for (const auto& tensor : state_.live)
      counted_bytes +=
          job_.use_at(state_.moment, *tensor.allocation) == model::Use::trained ? tensor.allocation->bytes : 0;
    for (const auto& [bytes, count] : trained_) state_.trained_bytes += bytes * count;
    if (counted_bytes > 0) state_.trained_bytes = counted_bytes;
  }

  // A backward pass rarely leaves more than two temporaries of one size, so more than two are gradients.
  [[nodiscard]] bool mirrors_gradients(std::uint64_t bytes) const { return count_of(job_.gradient_sizes(), bytes) > 2; }

  // An optimizer's state is one, two or three whole copies of the trained parameters.
  void assign_unframed_optimizer_state() {
    if (!sizes_with(Role::optimizer).empty() || state_.trained_bytes == 0) return;
    const auto candidates = unframed();
    const auto present = sizes_of(candidates);
    for (std::uint64_t copies = 3; copies > 0; --copies) {
      auto quota = trained_;
      std::uint64_t found_bytes = 0;
      for (auto& [bytes, count] : quota) found_bytes += bytes * std::min(count *= copies, count_of(present, bytes));
      if (ratio(found_bytes, copies * state_.trained_bytes) < 0.95) continue;
      assign_by_size(candidates, quota, Role::optimizer);
      return;
    }
  }

  // Weights without gradients are made during the setup, and their sizes repeat from layer to layer.
  void assign_parameters_by_repetition() {
    const bool has_modules = std::ranges::any_of(
        state_.live, [&](const Tensor& each) { return job_.phase_of(*each.allocation) == Phase::build; });
    const auto last_birth = job_.history().allocations.empty() ? 0 : job_.history().allocations.back().born;
    auto candidates = unframed();
    std::erase_if(candidates, [&](const Tensor* each) {
      const auto& allocation = *each->allocation;
      const auto& traits = job_.traits(allocation.stack);
      return job_.end_of_setup() == model::never || allocation.born >= job_.end_of_setup() ||
             allocation.died < last_birth || traits.names_cache || (has_modules && !traits.in_constructor);
    });
    const auto sizes = sizes_of(candidates);
    const auto repeats = [&](const Tensor* each) { return sizes.at(each->allocation->bytes) >= 2; };
    // Tensors of unique sizes after the last layer are the first batch, not weights.
    while (!candidates.empty() && candidates.back()->allocation->born > 0 && !repeats(candidates.back()))
      candidates.pop_back();
    std::uint64_t all_bytes = 0;
    std::uint64_t repeated_bytes = 0;
    for (const auto* tensor : candidates) {
      all_bytes += tensor->allocation->bytes;
      repeated_bytes += repeats(tensor) ? tensor->allocation->bytes : 0;
    }
    for (auto* tensor : candidates) {
      if (candidates.size() >= 4 && (4 * repeated_bytes >= all_bytes || repeats(tensor)))
        tensor->role = Role::parameters;
    }
  }

  void assign_gradients() {
    const auto left_by_backward = unassigned([&](const model::Allocation& each) {
      return job_.outlives_its_backward_pass(each) || (has_wrapped_ && job_.phase_of(each) == Phase::unrecorded);
    });
    assign_by_size(left_by_backward, state_.parameter_sizes, Role::gradients);
  }

  const Job& job_;
  JobState& state_;
  SizeCounts trained_;
  // True if the weights predate the history but have stacks, so the history has wrapped. A tensor that also predates it
  // and has no stack then comes from a backward pass.
  bool has_wrapped_ = std::ranges::any_of(state_.live, [this](const Tensor& each) {
    return each.allocation->born == 0 && job_.phase_of(*each.allocation) == Phase::build;
  });
};

}  // namespace

JobState state_at(const Job& job, const model::Sites& sites, model::Moment moment) {
  JobState state{moment};
  for (const auto& allocation : job.history().allocations) {
    cancellation_point(model::analysing);
    if (allocation.alive_at(moment)) state.live.push_back({&allocation});
  }
  RoleAssigner assigner{job, state};
  assigner.assign_model_state();
  state.steps = steps_until(job, moment, state.parameter_sizes);
  state.growths = find_growth(job, sites, state.steps, !state.parameter_sizes.empty());
  assigner.assign_the_rest();
  for (const auto& tensor : state.live) state.roles[tensor.role] += tensor.allocation->bytes;
  return state;
}

Role role_of(const model::Allocation& allocation, const Job& job, const JobState& state) {
  if (allocation.alive_at(state.moment))
    return std::ranges::lower_bound(state.live, &allocation, {}, &Tensor::allocation)->role;
  if (const auto role = known_role(allocation, job, state.moment)) return *role;
  if (state.parameter_sizes.contains(allocation.bytes) && job.outlives_its_backward_pass(allocation))
    return Role::gradients;
  return role_outside_model_state(allocation, job, state, job.end_of_setup());
}

}  // namespace gpuinfo::job::infer
