#pragma once

#include <optional>
#include <set>

#include "job/infer/steps.hpp"
#include "job/model/sites.hpp"

// Finds memory that grows from the end of one step to the end of the next. Growth within a step does not count.
namespace gpuinfo::job::infer {

struct Growth {
  model::SiteId site = 0;  // the site that holds most of the growth
  std::uint64_t bytes = 0;
  std::uint64_t bytes_per_step = 0;  // where there are only blocks, each allocation counts as a step
  std::uint64_t steps = 0;
  model::Moment since = 0;
  model::Moment until = 0;
  bool keeps_graphs = false;  // several calls inside the forward pass grow, as when autograd graphs are kept
  bool in_training = false;
  double bytes_per_second = 0;  // 0 if the file has no times
  std::string holder{};         // by a census
};

struct Growths {
  std::optional<Growth> leak{};
  std::optional<Growth> cache{};  // a decoder's KV cache, which is meant to grow
  std::set<CallId> cache_calls{};
};

// Only a job that `has_weights` can be a decoder.
Growths find_growth(const Job& job, const model::Sites& sites, const Steps& steps, bool has_weights);

}  // namespace gpuinfo::job::infer
