#pragma once

#include <filesystem>

#include "job/record/driver_view.hpp"

namespace gpuinfo::job::record {

// Gathers the histories that src/job/inject/gpuinfo_hook.py saves in the workspace.
class PytorchView {
 public:
  PytorchView(std::filesystem::path folder, DriverView& driver, GpuList& gpus)
      : folder_{std::move(folder)}, driver_{driver}, gpus_{gpus} {}

  // A hyperparameter sweep may start processes for days. Of those that have ended, this keeps the files of the ones
  // that ran out of memory or had the highest peaks, and deletes the rest.
  void limit_disk_use();

  std::vector<model::PytorchProcess> finish(std::vector<model::ViewGap>& gaps);

 private:
  model::PytorchProcess read_process(std::uint32_t pid, const std::string& stem);
  int place_of(std::uint32_t pid, int ordinal);

  std::filesystem::path folder_;
  DriverView& driver_;
  GpuList& gpus_;
  std::uint64_t dropped_count_ = 0;
};

}  // namespace gpuinfo::job::record
