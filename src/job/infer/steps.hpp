#pragma once

#include <vector>

#include "job/infer/job.hpp"

namespace gpuinfo::job::infer {

// The steps that a job had finished by some moment.
struct Steps {
  std::vector<model::Moment> ends{};
  std::size_t training_count = 0;  // this many steps end with a backward pass; the rest are rounds of a later loop
  bool sizes_grow = false;         // tensors grow in that later loop, as in a decoder's attention

  [[nodiscard]] model::Moment start_of_current() const { return ends.empty() ? 0 : ends.back(); }
};

// Finds the steps that ended before `moment`. A loop over the model's layers must not count as steps, and
// `parameter_sizes` bounds how many layers there can be.
Steps steps_until(const Job& job, model::Moment moment, const SizeCounts& parameter_sizes);

}  // namespace gpuinfo::job::infer
