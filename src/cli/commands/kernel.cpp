#include "cli/views/kernel.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "cli/commands.hpp"
#include "cli/invocation.hpp"
#include "cli/views/node.hpp"
#include "core/checks/others.hpp"
#include "core/text.hpp"
#include "diagnostics/kernel/run.hpp"

namespace gpuinfo::cli {
namespace {

struct KernelSettings {
  std::string file;
  std::optional<std::string> name;
  std::string signature;
  std::vector<std::string> values;
  std::vector<std::string> saves;
  std::vector<std::string> compiler_options;
  std::string architecture;
  LaunchConfig launch;
  std::uint64_t guard_bytes = MiB;
  std::uint64_t seed = 0;
  bool compile_only = false;
};

Dimensions parse_dimensions(std::string_view text) {
  auto folded = lower_case(text);
  std::ranges::replace(folded, 'x', ',');
  auto parts = split(folded, ',');
  if (parts.size() > 3) throw UsageError{fmt::format("\"{}\" has more than three dimensions.", text)};
  if (parts.size() > 1 && trim(parts[1]).starts_with('0')) {
    throw UsageError{fmt::format("\"{}\" is ambiguous: a comma separates dimensions, not thousands.", text)};
  }
  parts.resize(3, "1");
  const auto extent = [&](std::size_t axis) {
    return static_cast<unsigned>(parse_count(parts[axis], 1, std::numeric_limits<int>::max()));
  };
  return {extent(0), extent(1), extent(2)};
}

std::string parse_architecture(std::string_view text) {
  auto name = lower_case(trim(text));
  std::erase(name, '.');
  return name.starts_with("sm_") || name.starts_with("compute_") ? name
                                                                 : "sm_" + name.substr(name.starts_with("sm") ? 2 : 0);
}

std::uint64_t parse_guard(std::string_view text) {
  const auto bytes = parse_positive_size(text);
  if (bytes > GiB) throw UsageError{fmt::format("\"{}\" is more than 1 GiB.", text)};
  return round_up(bytes, pool_alignment);
}

Option repeated(std::string names, std::string value_name, std::string help, std::vector<std::string>& target) {
  return {std::move(names),
          std::move(value_name),
          std::move(help),
          [&target](std::string_view text) { target.emplace_back(text); },
          Takes::text,
          {},
          true};
}

void only_compile(const kernel::Code& code, const Invocation& invocation, Report& report) {
  if (!code.is_source) throw UsageError{"--compile-only needs CUDA source."};
  if (code.options.architecture.empty()) throw UsageError{"--compile-only needs --arch, such as sm_90."};
  const auto [result, problem] = compile_only(code, invocation.scope.deadlines);
  add_log(report, result.compiler_log);
  if (problem) throw_problem(*problem);
  report.body.add_data("image_bytes", result.image_bytes);
  report.checks.push_back({checks::kernel_compiled, CheckStatus::pass,
                           fmt::format("{} compiles for {}.", code.options.file_name, code.options.architecture)});
  report.success = report.checks.back().message;
  report.ends_with_verdict = false;
}

void run_kernel(const KernelSettings& settings, const Invocation& invocation, Report& report) {
  auto code = kernel::read_code(settings.file);
  code.options.options = settings.compiler_options;
  code.options.architecture = settings.architecture;
  if (settings.name) code.options.exports = {*settings.name};
  auto parameters = parse_signature(settings.signature);
  if (settings.compile_only) {
    only_compile(code, invocation, report);
    return;
  }
  if (!settings.name) throw UsageError{"--name is missing.", "Use --name to say which kernel in the file to run."};
  const kernel::Options options{
      std::move(code),    *settings.name,
      settings.signature, kernel::bind_arguments(std::move(parameters), settings.values, settings.saves),
      settings.launch,    settings.guard_bytes,
      settings.seed};

  auto scope = invocation.scope;
  if (scope.deadlines.overall) scope.deadlines.call = *scope.deadlines.overall;  // a kernel may run until --timeout
  const auto targets = load::find_targets(scope);
  const auto saver = std::ranges::find_if(targets.gpus, [](const node::Gpu& gpu) { return !gpu.problem; });
  auto run = load::run_load<kernel::Result>(
      scope, targets,
      [&](const load::TargetGpu& target, const load::Publish<kernel::Result>& publish) {
        kernel::run_kernel(target, options, target.gpu.id.uuid.is(*saver->id.uuid), publish);
      },
      {.runs_user_kernel = true});

  const auto with_log = std::ranges::find_if(
      run.gpus, [](const auto& each) { return each.result && !each.result->compiler_log.empty(); });
  add_log(report, with_log != run.gpus.end() && with_log->result ? with_log->result->compiler_log : "");
  std::optional<Problem> mistake;
  std::deque<std::vector<Check>> checks;
  for (auto& [gpu, result, watch] : run.gpus) {
    if (gpu.problem && gpu.problem->kind == ErrorKind::usage) mistake = std::exchange(gpu.problem, std::nullopt);
    checks.push_back(judge(result.value_or(kernel::Result{}), options, gpu.problem));
  }
  add_runs(report, run, {}, [&](DeviceReport& device, const load::GpuRun<kernel::Result>& each) {
    if (each.result && each.result->resources)
      device.body.add("kernel", untitled, kernel_fields(*each.result, options));
    append(device.checks, checks.at(report.devices.size() - 1));
  });
  if (mistake) report.error = mistake;
  if (!report.error) report.success = fmt::format("{} ran, and its guard bands are intact.", options.name);
}

}  // namespace

Command kernel_command() {
  auto settings = std::make_shared<KernelSettings>();
  const auto text = [](std::string_view given) { return std::string{trim(given)}; };
  return {"kernel",
          "Compile and run a CUDA kernel, with its memory checked",
          "Compiles a CUDA source file with NVRTC, or loads PTX or a cubin, and runs one of its kernels. Guard bands "
          "around each array catch out-of-bounds writes, and const arrays must not change. The report has the kernel's "
          "resource use, its run time and a summary of each array.",
          {required(file("file", "CUDA source, PTX or a cubin", settings->file)),
           value("--name", "NAME", "The kernel to run, such as saxpy or axpy<float>", settings->name, text),
           value("--signature", "TEXT", "The kernel's parameter list, as in the source", settings->signature, text),
           repeated("--arg", "NAME=VALUE",
                    "A parameter's value: a number, or for an array COUNT[:zeros|ones|iota|random|NUMBER] or @FILE",
                    settings->values),
           value("--grid", "X[,Y[,Z]]", "Blocks in the grid (default 1)", settings->launch.grid, parse_dimensions),
           value("--block", "X[,Y[,Z]]", "Threads per block (default 1)", settings->launch.block, parse_dimensions),
           value("--shared", "SIZE", "Dynamic shared memory per block", settings->launch.shared_bytes, parse_size),
           repeated("--save", "NAME=FILE", "Write an array, after one launch, to a raw file", settings->saves),
           value("--guard", "SIZE", "The size of the guard band at each end of an array (default 1MiB)",
                 settings->guard_bytes, parse_guard),
           value("--seed", "SEED", "The seed for random arrays (default 0)", settings->seed, parse_seed),
           repeated("--option", "OPTION", "Pass an option to NVRTC, as in --option=-DN=4", settings->compiler_options),
           value("--arch", "ARCH", "Compile for this architecture, such as sm_90", settings->architecture,
                 parse_architecture),
           flag("--compile-only", "Compile without running. This needs --arch, but no GPU", settings->compile_only)},
          {{"kernel saxpy.cu --compile-only --arch sm_90", "Does it compile?"},
           {"kernel saxpy.cu --name saxpy --grid 3907 --block 256 \\\n    --signature \"const float* x, float* y, "
            "float a, int n\" \\\n"
            "    --arg x=1000000:random --arg y=1000000:zeros --arg a=2 --arg n=1000000",
            "Run the kernel, and check its writes"}},
          with_settings(settings, run_kernel)};
}

}  // namespace gpuinfo::cli
