#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/check.hpp"
#include "load/harness.hpp"
#include "node/host/pci_bus.hpp"

namespace gpuinfo::doctor {

struct DeviceFile {
  std::string path;
  int error_number = 0;  // errno from testing read and write access
};

struct Library {
  std::string path;
  std::string version;  // from the file name; empty if the name has none
};

// What can be seen of the driver stack without initialising CUDA.
struct Facts {
  Reading<std::vector<node::PciGpu>> pci_gpus{};
  Reading<std::string> module_version{};
  std::vector<DeviceFile> device_files{};
  Reading<Library> cuda_library{};
  Reading<Library> nvml_library{};
  bool in_container = false;
  bool in_wsl = false;
  std::vector<std::string> variables{};  // NAME=value for each set variable that affects CUDA
  std::optional<Seconds> uptime{};
};

// Starts a worker, because opening a device file or a library can hang. Facts that the worker did not reach stay
// unknown.
Facts gather_facts(const node::Scope& scope);

// Runs in a worker: one allocation and one verified launch.
Check try_launch(const load::TargetGpu& target);

// The outcome of really trying CUDA on the GPUs.
struct Trial {
  std::optional<Problem> problem{};  // the problem that left no GPU usable
  bool worked = false;               // on at least one GPU
  std::vector<node::Gpu> gpus{};     // as NVML lists them, with their modes and fabric state
  std::vector<node::Gpu> targets{};  // those that CUDA was tried on, each with its problem
};

struct Diagnosis {
  std::vector<Check> layers;
  std::optional<Problem> error;  // the first broken layer, or else what left no GPU usable
};

// Checks each layer from the PCI bus up to cuInit. If CUDA works, no layer below it is reported as broken, however it
// looks.
Diagnosis diagnose(const Facts& facts, Trial trial);

// All that the command `doctor` finds.
struct Examination {
  node::Versions versions;
  Facts facts;
  std::optional<Problem> error;
  std::vector<Check> checks;                           // of the node
  std::vector<load::GpuRun<std::vector<Check>>> gpus;  // each with its own checks
};

// Reads the live kernel log unless a saved one is given.
Examination examine(const node::Scope& scope, const std::optional<std::string>& kernel_log_file);

}  // namespace gpuinfo::doctor
