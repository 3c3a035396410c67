#pragma once

#include <optional>

#include "job/infer/roles.hpp"

// What a job would have needed, had its request not been refused.
namespace gpuinfo::job::infer {

struct Request {
  std::uint64_t bytes = 0;
  model::StackId stack = model::no_stack;
};

// The peak of the step that was under way.
struct StepForecast {
  std::uint64_t fixed_bytes = 0;         // independent of the batch size
  std::uint64_t scaled_bytes = 0;        // proportional to the batch size; a guess errs on the high side
  std::uint64_t least_scaled_bytes = 0;  // and this one on the low side
  // This step's scaled bytes over the previous step's at the same point. Without a previous step this is empty, and the
  // forecast is rough.
  std::optional<double> scale{};

  [[nodiscard]] std::uint64_t bytes() const { return fixed_bytes + scaled_bytes; }
  [[nodiscard]] std::uint64_t least_bytes() const { return fixed_bytes + least_scaled_bytes; }
};

StepForecast forecast_step(const Job& job, const JobState& state, const Request& request, const model::JobFacts& facts);

// How many times this step is the largest earlier one, if it is further from that than they are from each other.
std::optional<double> size_against_usual_step(const Job& job, const JobState& state, const StepForecast& step);

// The size that weights, gradients and optimizer state will reach once all are allocated, as far as the history shows.
RoleBytes forecast_model_state(const Job& job, const JobState& state, const Request& request);

// The part of the live memory and the request that shrinks with the batch size.
std::uint64_t batch_bytes(const Job& job, const JobState& state, const Request& request);

// The part of the live memory and the request that is a language model's logits, or the loss's copies of them.
std::uint64_t logits_bytes(const Job& job, const JobState& state, const Request& request, const model::JobFacts& facts);

}  // namespace gpuinfo::job::infer
