#pragma once

#include <optional>
#include <string>
#include <vector>

#include "diagnostics/kernel/arguments.hpp"
#include "diagnostics/kernel/inspection.hpp"
#include "gpuinfo/module.hpp"
#include "load/harness.hpp"
#include "load/measure.hpp"

namespace gpuinfo::kernel {

struct Code {
  std::string contents;
  bool is_source = true;
  CompileOptions options{};
};

// Source, PTX, a cubin or a fatbin. Throws UsageError.
Code read_code(const std::string& file_name);

struct Options {
  Code code;
  std::string name{};
  std::string signature{};
  std::vector<BoundArgument> arguments{};
  LaunchConfig launch{};
  std::uint64_t guard_bytes = MiB;
  std::uint64_t seed = 0;
};

enum class Phase : std::uint8_t { preparing, first_launch, inspecting, timing, done };

struct Result {
  Phase phase = Phase::preparing;
  std::string compiler_log{};
  std::uint64_t image_bytes = 0;
  std::optional<KernelResources> resources{};
  double occupancy_ratio = 0;
  bool signature_confirmed = false;
  std::vector<ArrayReport> arrays{};  // after exactly one launch
  std::optional<load::Measurement> time{};
};

// Runs in a worker. Set `saves` for one GPU only, since all would write the same files.
void run_kernel(const load::TargetGpu& target, const Options& options, bool saves,
                const load::Publish<Result>& publish);

// Compiles in a separate worker that never loads the driver.
std::pair<Result, std::optional<Problem>> compile_only(const Code& code, const process::Deadlines& deadlines);

// If the user's kernel caused `problem`, clears it and fails kernel.finished instead, so that the GPU is not blamed.
std::vector<Check> judge(const Result& result, const Options& options, std::optional<Problem>& problem);

}  // namespace gpuinfo::kernel
