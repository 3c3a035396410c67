#include "diagnostics/kernel/run.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "core/checks/others.hpp"
#include "core/input_file.hpp"
#include "core/text.hpp"
#include "load/task_kernels.hpp"
#include "process/signals.hpp"
#include "process/supervisor.hpp"

namespace gpuinfo::kernel {
namespace {

constexpr std::uint64_t largest_code_bytes = GiB;

// If the first launch takes longer than this, its time is reported and the kernel is not run again.
constexpr Seconds longest_repeated_launch{0.5};

// Publishes the compiler's log to the parent process even when compilation fails.
template <class Build>
auto keeping_log(Result& result, const load::Publish<Result>& publish, const Build& build) {
  try {
    return build();
  } catch (const CompileError& error) {
    result.compiler_log = error.log();
    publish(result);
    throw;
  }
}

Image image_of(const Code& code, Result& result) {
  auto image = code.is_source ? compile(code.contents, code.options) : Image{code.contents};
  result.compiler_log = image.log;
  result.image_bytes = image.bytes.size();
  return image;
}

struct GuardedArray {
  const BoundArgument* argument;
  Buffer<> on_device;
  std::string initial;

  void restore(const Stream& stream) const { stream.copy(on_device.data(), initial.data(), initial.size()); }
};

class Launcher {
 public:
  Launcher(const load::TargetGpu& target, const Options& options, const Kernel& kernel)
      : options_{options}, kernel_{kernel}, tasks_{target.properties} {
    for (const auto& argument : options.arguments) {
      if (!argument.parameter.is_array) {
        arguments_.emplace_back(argument.number);
        continue;
      }
      Buffer<> on_device{device_pool(), argument.bytes() + (2 * options.guard_bytes)};
      arguments_.emplace_back(&on_device.span()[options.guard_bytes], argument.parameter.type,
                              argument.parameter.is_const);
      arrays_.push_back(
          {&argument, std::move(on_device),
           initial_bytes(argument, options.guard_bytes, kernels::scramble(arguments_.size(), options.seed))});
      arrays_.back().restore(stream_);
    }
    stream_.synchronize();
  }

  // The first launch is not queued behind a gate kernel, because the driver may have to wait for the device to set up
  // the kernel's local memory.
  [[nodiscard]] Seconds launch_once() const {
    const Event start{EventTiming::on};
    const Event end{EventTiming::on};
    start.record(stream_);
    kernel_.launch(stream_, options_.launch, arguments_);
    end.record(stream_);
    return end.since(start);
  }

  // Restores the inputs first, because a kernel that works in place might behave differently on its own output.
  Seconds launch_again() {
    for (const auto& array : arrays_) {
      if (!array.argument->parameter.is_const) array.restore(stream_);
    }
    return tasks_.time(stream_, [&] { kernel_.launch(stream_, options_.launch, arguments_); });
  }

  [[nodiscard]] std::vector<ArrayReport> inspect_arrays(bool saves) const {
    std::vector<ArrayReport> reports;
    for (const auto& [argument, on_device, initial] : arrays_) {
      std::string now(initial.size(), '\0');
      stream_.copy(now.data(), on_device.data(), now.size());
      stream_.synchronize();
      reports.push_back(inspect(argument->parameter, initial, now, options_.guard_bytes));
      if (saves && argument->save_to)
        argument->save_to->replace(std::string_view{now}.substr(options_.guard_bytes, argument->bytes()));
    }
    return reports;
  }

 private:
  const Options& options_;
  const Kernel& kernel_;
  const Stream& stream_ = default_stream();
  std::vector<GuardedArray> arrays_;
  std::vector<Argument> arguments_;
  load::TaskKernels tasks_;
};

std::optional<Check> blame_kernel(Phase phase, const Problem& problem) {
  if ((phase != Phase::first_launch && phase != Phase::timing) || interrupting_signal() ||
      problem.cause == Cause::overheated)
    return std::nullopt;
  if (problem.kind == ErrorKind::hang || (problem.kind == ErrorKind::stopped && phase == Phase::first_launch)) {
    return Check{checks::kernel_finished, CheckStatus::fail,
                 "The kernel did not finish in time. That is no fault of the GPU.",
                 "Look for an endless loop or a barrier that some threads miss, or allow more with --timeout."};
  }
  if (problem.cause != Cause::kernel_crash) return std::nullopt;
  return Check{checks::kernel_finished, CheckStatus::fail,
               fmt::format("The kernel crashed. That is no fault of the GPU. {}", problem.why),
               "Run the kernel under compute-sanitizer to find the line."};
}

}  // namespace

Code read_code(const std::string& file_name) {
  InputFile file{file_name, largest_code_bytes};
  file.refuse_known_wrong_kinds("CUDA source, PTX or a cubin");
  Code code{file.read_rest()};
  code.options.file_name = file_name;
  const bool is_ptx = lower_case(file_name).ends_with(".ptx");
  if (is_ptx && code.contents.starts_with("\ufeff")) code.contents.erase(0, 3);
  code.is_source = !is_ptx && !code.contents.starts_with("\177ELF") && !code.contents.starts_with("\x50\xed\x55\xba");
  // NVRTC and the driver take LF and CRLF, but no CR alone.
  if ((code.is_source || is_ptx) && !contains(trim(code.contents), "\n"))
    std::ranges::replace(code.contents, '\r', '\n');
  return code;
}

void run_kernel(const load::TargetGpu& target, const Options& options, bool saves,
                const load::Publish<Result>& publish) {
  Result result;
  const auto enter = [&](Phase phase) {
    process::throw_if_stop_requested();
    result.phase = phase;
    publish(result);
  };
  const auto kernel = keeping_log(
      result, publish, [&] { return Module{image_of(options.code, result)}.kernel(options.name, options.signature); });
  result.signature_confirmed = kernel.signature_confirmed();
  result.occupancy_ratio = kernel.occupancy(options.launch);
  result.resources = kernel.resources();
  Launcher launcher{target, options, kernel};

  enter(Phase::first_launch);
  const auto first = launcher.launch_once();
  enter(Phase::inspecting);
  result.arrays = launcher.inspect_arrays(saves);
  const auto checks = check_arrays(result.arrays, options.guard_bytes);
  if (first > longest_repeated_launch || std::ranges::count(checks, CheckStatus::fail, &Check::status) > 0) {
    result.time = {first, 0, 1};
  } else {
    enter(Phase::timing);
    result.time = load::measure([&] { return launcher.launch_again(); });
  }
  enter(Phase::done);
}

std::pair<Result, std::optional<Problem>> compile_only(const Code& code, const process::Deadlines& deadlines) {
  Result received;
  process::Supervisor supervisor{deadlines};
  const auto work = [&](const process::Channel& channel) {
    Result result;
    const load::Publish<Result> publish = [&](const Result& now) { channel.send(now); };
    keeping_log(result, publish, [&] { return image_of(code, result); });
    publish(result);
  };
  const auto& job =
      supervisor.start(work, [&](std::string_view message) { received = process::wire::decode<Result>(message); });
  supervisor.run_to_end();
  return {received, job.problem()};
}

std::vector<Check> judge(const Result& result, const Options& options, std::optional<Problem>& problem) {
  if (!result.resources) return {};
  std::vector<Check> checks{
      result.signature_confirmed
          ? Check{checks::kernel_signature, CheckStatus::pass,
                  "The signature matches the number and sizes of the kernel's parameters."}
          : Check{checks::kernel_signature, CheckStatus::skip,
                  "The signature was not checked, because this driver cannot report a kernel's parameters."}};
  if (auto blame = problem ? blame_kernel(result.phase, *problem) : std::nullopt) {
    problem.reset();
    checks.push_back(*std::move(blame));
  } else if (result.phase > Phase::first_launch) {
    checks.push_back({checks::kernel_finished, CheckStatus::pass, "The kernel ran to its end."});
  }
  append(checks, check_arrays(result.arrays, options.guard_bytes));
  return checks;
}

}  // namespace gpuinfo::kernel
