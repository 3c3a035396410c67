#include "load/blame.hpp"

#include <fmt/format.h>

#include "core/remedies.hpp"
#include "health/rules.hpp"

namespace gpuinfo::load {
namespace {

Problem explain_crash(Problem problem, const node::Conditions& conditions, const CrashContext& context) {
  const auto against_the_gpu = [&](const std::string& what) {
    return Problem{ErrorKind::device_fault, what, problem.why, remedies::replace_if_repeated};
  };
  if (const auto xid = health::hardware_xid_among(conditions.telemetry.xids()))
    return against_the_gpu(
        fmt::format("A kernel crashed, and the GPU raised Xid {}, which indicates a hardware fault.", *xid));
  // The comparison with an identical GPU does not hold beside a job. The load is smaller there, and under MPS one
  // client's crash ends the kernels of all clients.
  if (context.twin_finished && !context.runs_user_kernel && !context.has_watchdog && !conditions.beside_job)
    return against_the_gpu(
        "One of gpuinfo's kernels crashed on this GPU, although an identical GPU ran the same work.");
  return problem;
}

// CUDA returns the same error whether the compute mode keeps a process out or the GPU needs a reset. NVML's readings
// tell the two apart.
Problem explain_refused_context(Problem problem, const node::Gpu& now) {
  const auto& recovery = now.health.recovery;
  const auto& mode = now.modes.compute;

  if (mode.is(node::ComputeMode::prohibited)) return problem;
  if (recovery && health::needs_reset_or_reboot(*recovery)) {
    return {ErrorKind::device_fault, "The GPU awaits its reset, and refuses new CUDA contexts until then.", "",
            remedies::reset_gpu};
  }
  if (now.modes.virtualization.is("vgpu") && !mode.is(node::ComputeMode::exclusive)) {
    return {ErrorKind::unavailable, "The virtual GPU refuses a CUDA context.",
            "Most often that is because it has no licence.",
            remedies::or_tell_provider(
                "First see the licence state with nvidia-smi -q, and check nvidia-gridd and the licence server. With a "
                "valid licence, check that the vGPU's profile allows CUDA (C or Q), and restart the virtual machine.")};
  }
  if (!mode) return problem;
  if (*mode == node::ComputeMode::exclusive) {
    // examples/slurm/health-check matches the words "in exclusive mode".
    return {ErrorKind::unavailable, "Another process has the GPU in exclusive mode.", "",
            "Wait for that process to end, or ask the administrator or provider to change the compute mode.",
            Cause::context_refused};
  }
  return {
      ErrorKind::unavailable, "The GPU refuses a new CUDA context, although its compute mode lets one in.",
      "The GPU probably needs a reset after an error.",
      remedies::or_tell_provider(
          "Look for Xids with gpuinfo check --level passive, then reset the GPU (nvidia-smi -r, as root) or reboot.")};
}

}  // namespace

Problem explain_load_problem(Problem problem, const node::Conditions& conditions, const CrashContext& context) {
  if (problem.cause == Cause::kernel_crash) return explain_crash(std::move(problem), conditions, context);
  if (problem.cause == Cause::context_refused) return explain_refused_context(std::move(problem), conditions.after);
  return problem;
}

}  // namespace gpuinfo::load
