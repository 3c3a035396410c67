#include "job/infer/forecast.hpp"

#include <algorithm>
#include <numeric>

#include "core/cancellation.hpp"

namespace gpuinfo::job::infer {
namespace {

// True for a gradient, an optimizer's temporary, or autocast's half-precision copy of a weight.
bool has_parameter_size(const JobState& state, std::uint64_t bytes) {
  return state.parameter_sizes.contains(bytes) || state.parameter_sizes.contains(2 * bytes);
}

std::uint64_t times(std::uint64_t bytes, double factor) {
  return static_cast<std::uint64_t>(std::min(static_cast<double>(bytes) * factor, 0x1p62));
}

std::uint64_t live_bytes(const JobState& state) {
  return std::accumulate(state.roles.bytes.begin(), state.roles.bytes.end(), std::uint64_t{0});
}

// What the previous step held at the refused request's twin (the same occurrence of the same call) and at its later
// peak. "Scaled" memory grows with the batch size, and "fixed" memory does not.
struct Precedent {
  std::uint64_t scaled_at_twin = 0;
  std::uint64_t scaled_at_peak = 0;
  std::uint64_t fixed_after_twin = 0;
};

std::optional<Precedent> find_precedent(const Job& job, const JobState& state, const Request& request) {
  const auto& ends = state.steps.ends;
  if (ends.empty()) return std::nullopt;
  const auto call = job.traits(request.stack).call;
  const auto is_of_call = [&](const model::Allocation& each) { return job.call_of(each) == call; };
  auto earlier_ones = std::ranges::count_if(job.born_between(ends.back(), state.moment), is_of_call);

  const auto step = job.born_between(ends.size() > 1 ? ends[ends.size() - 2] : job.end_of_setup() - 1, ends.back());
  std::multimap<model::Moment, const model::Allocation*> deaths;
  std::array<std::uint64_t, 2> live{};  // scaled bytes, then fixed bytes
  const auto kind_of = [&](const model::Allocation& each) { return has_parameter_size(state, each.bytes) ? 1U : 0U; };
  std::optional<Precedent> precedent;
  std::uint64_t fixed_at_twin = 0;
  for (const auto& allocation : step) {
    cancellation_point(model::analysing);
    if (job.phase_of(allocation) == Phase::optimizer || job.traits(allocation.stack).is_workspace) continue;
    for (; !deaths.empty() && deaths.begin()->first < allocation.born; deaths.erase(deaths.begin()))
      live.at(kind_of(*deaths.begin()->second)) -= deaths.begin()->second->bytes;
    live.at(kind_of(allocation)) += allocation.bytes;
    deaths.emplace(allocation.died, &allocation);
    if (is_of_call(allocation) && earlier_ones-- == 0) {
      precedent = {live[0], live[0]};
      fixed_at_twin = live[1];
    }
    if (precedent && live[0] > precedent->scaled_at_peak)
      precedent = {precedent->scaled_at_twin, live[0], saturating_subtract(live[1], fixed_at_twin)};
  }
  return precedent && precedent->scaled_at_twin > 0 ? precedent : std::nullopt;
}

// Estimates the share of the layers that the first forward pass has completed, if the model is a stack of identical
// layers.
std::optional<double> share_of_layers_done(const Job& job, const JobState& state) {
  std::uint64_t layers = 0;
  for (const auto& [bytes, count] : state.parameter_sizes) {
    if (count > 2 && 20 * bytes * count >= state.roles[Role::parameters]) layers = std::gcd(layers, count);
  }
  std::map<std::pair<CallId, std::uint64_t>, std::uint64_t> repeats;
  for (const auto& [allocation, role] : state.live) {
    if (role == Role::activations && 200 * allocation->bytes >= state.roles[role])
      ++repeats[{job.call_of(*allocation), allocation->bytes}];
  }
  if (layers < 2 || repeats.empty()) return std::nullopt;
  // The median of how often a kind of tensor has occurred, weighted by its bytes.
  std::map<std::uint64_t, std::uint64_t> bytes_by_count;
  std::uint64_t all_bytes = 0;
  for (const auto& [kind, count] : repeats) {
    bytes_by_count[count] += kind.second * count;
    all_bytes += kind.second * count;
  }
  auto middle = bytes_by_count.begin();
  for (auto below = middle->second; 2 * below < all_bytes;) below += (++middle)->second;
  // One layer may allocate several identical tensors, which inflates the count. So cap the estimate at half.
  return std::min(ratio(middle->first, layers), 0.5);
}

}  // namespace

std::uint64_t batch_bytes(const Job& job, const JobState& state, const Request& request) {
  // Autocast makes one half-size copy of each weight. Any further tensor of that size is taken for an activation.
  auto copies = state.parameter_sizes;
  const auto scaled_part = [&](std::uint64_t bytes) {
    const auto weights = copies.find(2 * bytes);
    if (weights == copies.end() || weights->second == 0) return bytes;
    --weights->second;
    return std::uint64_t{0};
  };
  std::uint64_t bytes = 0;
  for (const auto& [allocation, role] : state.live) {
    const bool is_of_this_step = allocation->born > state.steps.start_of_current();
    if ((role == Role::activations || role == Role::cache) && is_of_this_step) bytes += scaled_part(allocation->bytes);
  }
  const auto phase = job.phase_of_request(request.stack);
  const bool asks_for_state = phase == Phase::optimizer || phase == Phase::build ||
                              (phase == Phase::backward && state.parameter_sizes.contains(request.bytes));
  return bytes + (asks_for_state ? 0 : scaled_part(request.bytes));
}

StepForecast forecast_step(const Job& job, const JobState& state, const Request& request) {
  const auto scaled_now = batch_bytes(job, state, request);
  const auto fixed_now = live_bytes(state) + request.bytes - scaled_now;
  if (const auto precedent = find_precedent(job, state, request)) {
    const auto scale = ratio(scaled_now, precedent->scaled_at_twin);
    return {fixed_now + precedent->fixed_after_twin, std::max(scaled_now, times(precedent->scaled_at_peak, scale)),
            scale};
  }
  // With no previous step, extrapolate from the layers done; assume a third if they cannot be counted. The loss and the
  // start of the backward pass add about 50%.
  const bool is_past_layers =
      job.traits(request.stack).in_loss || is_in_backward_pass(job.phase_of_request(request.stack));
  const auto done = is_past_layers ? 1 : share_of_layers_done(job, state).value_or(1.0 / 3);
  return {fixed_now, times(scaled_now, 1.5 / done)};
}

RoleBytes forecast_model_state(const Job& job, const JobState& state, const Request& request) {
  RoleBytes complete;
  for (const auto role : {Role::parameters, Role::gradients, Role::optimizer}) complete[role] = state.roles[role];
  const auto phase = job.phase_of_request(request.stack);
  if (phase == Phase::build) complete[Role::parameters] += request.bytes;
  const auto parameters = complete[Role::parameters];

  auto& gradients = complete[Role::gradients];
  if (state.steps.training_count > 0) {
    gradients = std::max(gradients, state.trained_bytes);
  } else if (is_in_backward_pass(phase) && 10 * gradients > parameters) {
    gradients = parameters;  // more than an adapter or a head is trained, so assume that every weight is
  }

  const auto& state_calls = job.optimizer_state_calls();
  if (phase == Phase::optimizer && state_calls.contains(job.traits(request.stack).call)) {
    // Each of the optimizer's moments (Adam has two) is allocated by its own line, in turn for each parameter. So the
    // lines that hold a similar amount give the number of moments.
    std::map<CallId, std::uint64_t> by_call{{job.traits(request.stack).call, request.bytes}};
    std::uint64_t largest = 0;
    for (const auto& [allocation, role] : state.live) {
      if (role == Role::optimizer) largest = std::max(largest, by_call[job.call_of(*allocation)] += allocation->bytes);
    }
    const auto moments = std::ranges::count_if(by_call, [&](const auto& each) { return 4 * each.second >= largest; });
    complete[Role::optimizer] =
        std::max(complete[Role::optimizer], static_cast<std::uint64_t>(moments) * state.trained_bytes);
  }
  return complete;
}

std::uint64_t logits_bytes(const Job& job, const JobState& state, const Request& request) {
  const bool asks_in_loss = job.traits(request.stack).in_loss;
  auto largest = asks_in_loss ? request.bytes : 0;
  for (const auto& tensor : state.live) {
    if (job.traits(tensor.allocation->stack).in_loss) largest = std::max(largest, tensor.allocation->bytes);
  }
  // The loss works on copies of the logits, at their own precision or at twice that.
  const auto is_logits = [&](std::uint64_t bytes) { return bytes == largest || 2 * bytes == largest; };
  auto bytes = is_logits(request.bytes) ? request.bytes : 0;
  for (const auto& [allocation, role] : state.live)
    bytes += role == Role::activations && is_logits(allocation->bytes) ? allocation->bytes : 0;
  return bytes;
}

}  // namespace gpuinfo::job::infer
