#pragma once

#include <span>

#include "job/infer/job.hpp"
#include "job/model/neighbours.hpp"
#include "job/model/sites.hpp"

namespace gpuinfo::job::diagnose {

// A recording, with what is worked out once for all its devices.
struct Profile {
  explicit Profile(model::Recording read)
      : recording{std::move(read)}, sites{recording}, traits{infer::traits_of_stacks(recording)} {}
  Profile(const Profile&) = delete;
  Profile& operator=(const Profile&) = delete;

  model::Recording recording;
  model::Sites sites;
  std::vector<infer::StackTraits> traits;
};

// What is known beside the recording. Of a file, that is at most the size from --device-memory.
struct Surroundings {
  std::optional<std::uint64_t> card_bytes{};
  std::span<const model::Neighbourhood> neighbourhoods{};
  std::optional<model::Pool> pool{};
  std::optional<std::uint64_t> limit_bytes{};
  std::span<const std::string> command{};
  bool job_succeeded = false;
  bool has_tensorflow = false;
};

}  // namespace gpuinfo::job::diagnose
