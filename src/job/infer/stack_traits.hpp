#pragma once

#include <cstdint>
#include <vector>

#include "job/model/recording.hpp"

// What a call stack reveals about its allocations.
namespace gpuinfo::job::infer {

enum class Phase : std::uint8_t {
  unrecorded,  // the allocation has no stack, and predates the history
  plain,       // none of the others: the user's loop, or a model that is written without torch.nn
  build,       // a model is made, loaded or moved
  forward,
  backward,
  recompute,  // a checkpoint's forward pass, within the backward pass
  optimizer,
};

inline bool is_in_backward_pass(Phase phase) {
  return phase == Phase::backward || phase == Phase::recompute;
}

// Stacks with the same Python frames are one call. Those with none are call 0.
using CallId = std::uint32_t;

struct StackTraits {
  Phase phase = Phase::plain;
  CallId call = 0;
  CallId model_call = 0;  // the same, counting only the frames outside the outermost nn.Module
  bool computes = false;  // a layer's arithmetic, which does not occur while a job sets up
  bool in_constructor = false;
  bool names_cache = false;  // a library's code does; the names of the user's files count for nothing
  bool in_loss = false;
  bool is_loaded = false;    // from a checkpoint
  bool is_compiled = false;  // by torch.compile, which gives each layer lines of its own
  bool is_recurrent = false;
  bool is_workspace = false;  // cuBLAS's
  bool makes_optimizer_state = false;
  bool is_gradient_bucket = false;  // DistributedDataParallel's
};

// By StackId.
std::vector<StackTraits> traits_of_stacks(const model::Recording& recording);

}  // namespace gpuinfo::job::infer
