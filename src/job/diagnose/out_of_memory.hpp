#pragma once

#include <optional>
#include <string_view>

#include "core/reading.hpp"
#include "job/infer/forecast.hpp"
#include "job/measure/idle_memory.hpp"
#include "job/model/neighbours.hpp"

// One refused request, and why it was refused.
namespace gpuinfo::job::diagnose {

enum class Diagnosis : std::uint8_t {
  activations,
  model_state,
  growing_cache,
  leak,
  one_request,
  fragmentation,
  private_pool,
  other_processes,
  unknown,
};

std::string_view name_of(Diagnosis diagnosis);

// The evidence, as plain values.
struct OutOfMemory {
  infer::Request request{};
  infer::Phase phase = infer::Phase::plain;
  std::uint64_t live_bytes = 0;
  infer::RoleBytes roles{};
  Reading<measure::IdleMemory> idle{};
  Reading<std::uint64_t> device_free_bytes{};
  Reading<bool> process_limit{};  // the device had room, so a per-process limit refused the request
  bool expandable = false;
  bool has_stacks = true;
  bool starts_mid_run = false;
  bool survived = false;  // the job went on

  // The memory that the job could get. The file does not record a per-process limit, so under one this is the most that
  // the job has reserved so far.
  std::uint64_t capacity_bytes = 0;
  std::uint64_t earlier_capacity_bytes = 0;
  std::optional<std::uint64_t> device_bytes{};  // from the user, or from `run`
  std::optional<std::vector<model::Holder>> neighbours{};

  std::uint64_t training_steps = 0;  // finished before the failure
  std::uint64_t batch_bytes = 0;
  std::uint64_t logits_bytes = 0;
  std::uint64_t held_over_bytes = 0;  // activations of earlier steps
  infer::StepForecast step{};
  infer::RoleBytes complete_state{};
  std::optional<infer::Growth> leak{};
  std::optional<infer::Growth> cache{};

  Diagnosis diagnosis = Diagnosis::unknown;
  std::optional<Diagnosis> runner_up{};

  // What is held outside the job's allocator, as far as that can be told.
  [[nodiscard]] std::uint64_t outside_bytes() const;
};

// The driver cannot hand out quite all that it calls free.
inline constexpr std::uint64_t driver_margin = 32 * MiB;

// A CUDA context with its libraries, and the driver's own reserve.
inline constexpr std::uint64_t usual_overhead = 3 * GiB / 2;

// A job that makes more allocations than this after a failure has survived it, and is not just cleaning up.
inline constexpr std::size_t allocations_of_a_clean_up = 50;

// Sets the diagnosis and the runner-up.
void diagnose(OutOfMemory& failure);

// The numbers in the advice. Each is empty unless it applies to the diagnosis.
std::optional<double> fitting_batch_ratio(const OutOfMemory& failure);
std::optional<std::uint64_t> fitting_step_count(const OutOfMemory& failure);
std::optional<std::uint64_t> advised_bytes(const OutOfMemory& failure);

}  // namespace gpuinfo::job::diagnose
