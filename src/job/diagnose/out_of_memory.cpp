#include "job/diagnose/out_of_memory.hpp"

#include <algorithm>
#include <cmath>

namespace gpuinfo::job::diagnose {
namespace {

// No card that trains models is smaller.
constexpr std::uint64_t smallest_likely_card = 4 * GiB;
constexpr std::uint64_t largest_likely_card = 288 * GiB;

enum class Fit : std::uint8_t { no, perhaps, yes };

Fit fit_of(bool yes, bool perhaps) {
  return yes ? Fit::yes : perhaps ? Fit::perhaps : Fit::no;
}

std::uint64_t demand_of(const OutOfMemory& failure) {
  return failure.live_bytes + failure.request.bytes;
}

// An upper bound on the capacity. A per-process limit is not recorded, but lies between what the job had and what it
// asked for.
std::uint64_t most_capacity(const OutOfMemory& failure) {
  return failure.process_limit.is(false) ? failure.capacity_bytes
                                         : std::max(failure.capacity_bytes, demand_of(failure));
}

Fit fit_other_processes(const OutOfMemory& failure) {
  if (!failure.process_limit.is(false)) return Fit::no;
  const auto capacity = failure.capacity_bytes;
  const auto outside = failure.outside_bytes();
  if (failure.request.bytes > failure.device_bytes.value_or(largest_likely_card)) return Fit::no;
  if (!failure.device_bytes && capacity < smallest_likely_card) return Fit::yes;
  const auto taken = failure.device_bytes ? saturating_subtract(outside, usual_overhead) : outside;
  const bool matters = taken > std::max(capacity / 10, GiB / 2);
  return fit_of(matters && capacity + taken >= demand_of(failure) &&
                    (taken >= capacity / 2 || (failure.step.scale && capacity + taken >= failure.step.bytes())),
                matters);
}

Fit fit_private_pool(const OutOfMemory& failure) {
  const auto idle = failure.idle ? failure.idle->in_private_pools_bytes : 0;
  const bool matters = idle >= failure.capacity_bytes / 20 && idle > 0;
  return fit_of(matters && demand_of(failure) <= failure.capacity_bytes && 2 * idle >= failure.idle->bytes, matters);
}

Fit fit_one_request(const OutOfMemory& failure) {
  if (failure.phase == infer::Phase::build || failure.phase == infer::Phase::optimizer) return Fit::no;
  const auto bytes = failure.request.bytes;
  const bool exceeds_device = failure.process_limit.is(false) && bytes > failure.capacity_bytes;
  // A layer's output may well be a few times all that came before it.
  const auto least_multiple = failure.phase == infer::Phase::plain && failure.has_stacks ? 1U : 4U;
  return fit_of(exceeds_device || bytes / least_multiple > failure.live_bytes, bytes > failure.live_bytes);
}

// Growth is the cause if it is a large share of the demand, or if it is all that sets this step apart from the earlier
// steps, which fitted.
Fit fit_growth(const OutOfMemory& failure, const std::optional<infer::Growth>& growth,
               const std::optional<infer::Growth>& rival) {
  if (!growth) return Fit::no;
  const auto share = ratio(growth->bytes, demand_of(failure));
  const bool step_is_as_before = failure.step.scale && *failure.step.scale < 1.1;
  const bool leads = !rival || growth->bytes >= rival->bytes;
  return fit_of(leads && (share >= 0.2 || (share >= 0.02 && step_is_as_before)), share >= 0.1);
}

Fit fit_cache(const OutOfMemory& failure) {
  // The prompt alone may fill the cache, before there is any step.
  const auto cache = failure.roles[infer::Role::cache];
  if (!failure.cache && cache > failure.roles[infer::Role::activations] + failure.request.bytes &&
      5 * cache >= failure.live_bytes)
    return Fit::yes;
  return fit_growth(failure, failure.cache, failure.leak);
}

bool state_cannot_fit(const OutOfMemory& failure) {
  return failure.phase == infer::Phase::build || failure.complete_state.model_state() >= most_capacity(failure);
}

Fit fit_model_state(const OutOfMemory& failure) {
  const auto state = failure.complete_state.model_state();
  const auto capacity = most_capacity(failure);
  const bool batch_is_minor = ratio(failure.batch_bytes, demand_of(failure)) < 0.15;
  const bool adam_would_not_fit = failure.training_steps == 0 && 4 * failure.roles[infer::Role::parameters] > capacity;
  const bool state_leads =
      2 * state >= demand_of(failure) || (failure.phase == infer::Phase::optimizer && 3 * state >= demand_of(failure));
  return fit_of(ratio(state, capacity) >= 0.85 || (batch_is_minor && state_leads), state_leads || adam_would_not_fit);
}

// Yes only if the rest of the step would have fitted too, had no memory been lost between blocks.
Fit fit_fragmentation(const OutOfMemory& failure) {
  if (!failure.idle) return Fit::no;
  const auto request = failure.request.bytes;
  const auto unusable = failure.idle->in_private_pools_bytes + (request > MiB ? failure.idle->in_small_pool_bytes : 0);
  const auto room = saturating_subtract(failure.capacity_bytes, failure.live_bytes + unusable);
  // Every allocator leaves some slack.
  const auto lost = failure.idle->bytes - unusable;
  if (room < request || lost < failure.live_bytes / 100) return Fit::no;
  if (failure.expandable && failure.idle->largest_block_bytes < request) return Fit::no;

  const auto needed =
      failure.step.scale ? failure.step.bytes()
      : failure.phase == infer::Phase::plain && failure.roles[infer::Role::activations] < failure.live_bytes / 4
          ? demand_of(failure)
          : demand_of(failure) + (failure.batch_bytes / (failure.phase == infer::Phase::backward ? 10 : 2));
  const bool would_finish = needed + (needed / 100) <= failure.live_bytes + room && lost >= failure.live_bytes / 25;
  // Without stacks, steps cannot be found and the forecast is weak, so only a very large loss counts.
  return fit_of(would_finish && (failure.has_stacks || 2 * lost >= failure.live_bytes),
                lost >= failure.live_bytes / 10);
}

Fit fit_activations(const OutOfMemory& failure) {
  const bool runs_a_model = failure.roles[infer::Role::activations] > 0 || failure.phase == infer::Phase::forward;
  const auto share = runs_a_model ? ratio(failure.batch_bytes, demand_of(failure)) : 0;
  // A leak may predate a partial history. Much memory held over from earlier steps is a sign of that.
  const bool may_have_grown = failure.starts_mid_run && 3 * failure.held_over_bytes >= demand_of(failure);
  return fit_of(!may_have_grown && share >= 0.15 && failure.batch_bytes >= failure.roles[infer::Role::other] / 2,
                share >= 0.15);
}

}  // namespace

std::string_view name_of(Diagnosis diagnosis) {
  constexpr std::array names{"activations",   "model_state",  "growing_cache",   "leak",   "one_request",
                             "fragmentation", "private_pool", "other_processes", "unknown"};
  return names.at(static_cast<std::size_t>(diagnosis));
}

std::uint64_t OutOfMemory::outside_bytes() const {
  if (!process_limit.is(false)) return 0;
  return saturating_subtract(device_bytes.value_or(earlier_capacity_bytes), capacity_bytes);
}

void diagnose(OutOfMemory& failure) {
  using enum Diagnosis;
  // The first `yes` wins, so each diagnosis stands before those that it rules out. For example, less fragmentation does
  // not help a model whose state cannot fit.
  const std::array fits{std::pair{other_processes, fit_other_processes(failure)},
                        std::pair{private_pool, fit_private_pool(failure)},
                        std::pair{one_request, fit_one_request(failure)},
                        std::pair{growing_cache, fit_cache(failure)},
                        std::pair{leak, fit_growth(failure, failure.leak, failure.cache)},
                        std::pair{model_state, fit_of(state_cannot_fit(failure), false)},
                        std::pair{fragmentation, fit_fragmentation(failure)},
                        std::pair{model_state, fit_model_state(failure)},
                        std::pair{activations, fit_activations(failure)}};
  const auto* first = std::ranges::find(fits, Fit::yes, &std::pair<Diagnosis, Fit>::second);
  failure.diagnosis = first == fits.end() ? unknown : first->first;
  failure.runner_up.reset();
  for (const auto& [diagnosis, fit] : fits) {
    const bool is_mended_too =
        diagnosis == fragmentation &&
        (failure.diagnosis == growing_cache || failure.diagnosis == leak || failure.diagnosis == model_state);
    const bool is_minor = diagnosis == activations && 3 * failure.roles[infer::Role::activations] < failure.live_bytes;
    if (fit != Fit::no && diagnosis != failure.diagnosis && !is_mended_too && !is_minor && !failure.runner_up)
      failure.runner_up = diagnosis;
  }
}

std::optional<double> fitting_batch_ratio(const OutOfMemory& failure) {
  if (failure.diagnosis != Diagnosis::activations && failure.diagnosis != Diagnosis::one_request) return std::nullopt;
  // Before the first step has ended, its gradients and Adam's state are still to come, if they can fit at all.
  const auto parameters = failure.roles[infer::Role::parameters];
  const auto to_come = failure.training_steps == 0 && 5 * parameters < failure.capacity_bytes ? 3 * parameters : 0;
  const auto room = saturating_subtract(failure.capacity_bytes, failure.step.fixed_bytes + to_come);
  if (room == 0 || failure.step.scaled_bytes == 0) return std::nullopt;
  constexpr double share_not_lost_between_blocks = 0.85;
  const auto exact = share_not_lost_between_blocks * ratio(room, failure.step.scaled_bytes);
  return exact >= 0.75 ? 0.75 : 1 / std::ceil(1 / exact);
}

std::optional<std::uint64_t> fitting_step_count(const OutOfMemory& failure) {
  if (failure.diagnosis != Diagnosis::growing_cache || !failure.cache) return std::nullopt;
  return failure.cache->steps * 9 / 10;
}

std::optional<std::uint64_t> advised_bytes(const OutOfMemory& failure) {
  if (failure.diagnosis != Diagnosis::model_state || failure.phase == infer::Phase::build) return std::nullopt;
  const auto& complete = failure.complete_state;
  // If the optimizer has not run yet, assume Adam: two copies of the trained weights, and a temporary third in its
  // step.
  const auto trained =
      complete[infer::Role::gradients] > 0 ? complete[infer::Role::gradients] : complete[infer::Role::parameters];
  const auto optimizer = complete[infer::Role::optimizer] > 0 ? complete[infer::Role::optimizer] : 2 * trained;
  const auto rest = failure.live_bytes - failure.roles.model_state() + failure.request.bytes;
  const auto bytes = complete[infer::Role::parameters] + trained + optimizer + trained + rest;
  return round_up(bytes + (bytes / 10), GiB);
}

}  // namespace gpuinfo::job::diagnose
