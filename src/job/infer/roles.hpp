#pragma once

#include <array>
#include <vector>

#include "job/infer/growth.hpp"

// What the live memory was for. Where neither a census nor a stack's frames tell:
// - a parameter is made in the setup, and has a gradient's size or one that repeats;
// - a gradient outlives its backward pass, whose allocations have no Python frames, and has a parameter's size;
// - the optimizer's state is one to three whole copies of the trained parameters;
// - an activation is made in the current step;
// - a cache is, outside training, several tensors that each step replaces with larger ones.
namespace gpuinfo::job::infer {

enum class Role : std::uint8_t { parameters, gradients, optimizer, activations, cache, other };
inline constexpr std::array all_roles{Role::parameters,  Role::gradients, Role::optimizer,
                                      Role::activations, Role::cache,     Role::other};

struct RoleBytes {
  std::array<std::uint64_t, all_roles.size()> bytes{};

  std::uint64_t& operator[](Role role) { return bytes.at(static_cast<std::size_t>(role)); }
  std::uint64_t operator[](Role role) const { return bytes.at(static_cast<std::size_t>(role)); }
  [[nodiscard]] std::uint64_t model_state() const {
    return (*this)[Role::parameters] + (*this)[Role::gradients] + (*this)[Role::optimizer];
  }
};

struct Tensor {
  const model::Allocation* allocation = nullptr;
  Role role = Role::other;
  bool is_spare = false;  // no code will read it again, or it is a checkpoint's copy of a weight
};

// A job at one moment.
struct JobState {
  model::Moment moment = 0;
  std::vector<Tensor> live{};  // sorted by Allocation::born
  RoleBytes roles{};
  SizeCounts parameter_sizes{};
  std::uint64_t trained_bytes = 0;  // of the parameters that get gradients
  Steps steps{};
  Growths growths{};
};

JobState state_at(const Job& job, const model::Sites& sites, model::Moment moment);

// The role of any allocation in the history. One that is not live in `state` is classified by its stack, and by the
// parameter sizes and caches that `state` found.
Role role_of(const model::Allocation& allocation, const Job& job, const JobState& state);

}  // namespace gpuinfo::job::infer
