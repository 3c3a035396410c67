#pragma once

#include "job/diagnose/out_of_memory.hpp"
#include "job/diagnose/profile.hpp"

namespace gpuinfo::job::diagnose {

// One device's history, ready to be asked about any moment.
struct DeviceHistory {
  DeviceHistory(const Profile& own_profile, const model::DeviceRecording& recorded, const Surroundings& around);
  DeviceHistory(const DeviceHistory&) = delete;
  DeviceHistory& operator=(const DeviceHistory&) = delete;

  // Who refers to most of the blocks that pass the filter, in the latest census that finds any.
  [[nodiscard]] std::string holder_of(const std::function<bool(const model::Allocation&)>& counts) const;
  [[nodiscard]] std::string holder_of_growth(const infer::Growth& growth) const;

  const Profile& profile;
  const model::DeviceRecording& device;
  const Surroundings& surroundings;
  model::History history;
  std::vector<model::Census> censuses;
  infer::Job job;
};

// What the pool had from the driver at a refusal.
struct Reserve {
  const model::Reservations& now;
  std::uint64_t peak_bytes;  // until then
};

// Makes the ledger of the refusal at `moment`, and diagnoses it.
OutOfMemory examine(const DeviceHistory& past, model::Moment moment, const Reserve& reserve);

Unknown not_recorded(model::Source source);

}  // namespace gpuinfo::job::diagnose
