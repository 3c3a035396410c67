#include "driver/nvml.hpp"

#include <fmt/format.h>

#include "core/remedies.hpp"
#include "gpuinfo/error.hpp"

namespace gpuinfo::driver {
namespace {

using nvml::Result;

Problem explain_failed_init(Result result, const std::string& path) {
  const auto why = fmt::format("NVML ({}) answered: {}.", path, describe(result));
  switch (result) {
    case Result::driver_not_loaded:
      return {
          ErrorKind::no_driver, "The NVIDIA kernel module is not loaded.", why,
          remedies::or_tell_provider("As root, run modprobe nvidia, and read the kernel log (dmesg) if that fails.")};
    case Result::version_mismatch:
      return {ErrorKind::no_driver, "The NVIDIA libraries do not match the kernel module.", why,
              remedies::or_tell_provider("Reboot. If that does not help, reinstall the driver.")};
    default:
      return {ErrorKind::no_driver, "The NVIDIA driver could not be reached.", why,
              remedies::or_tell_provider(
                  "Make sure that this user may open /dev/nvidia*. A container that lost access has to be recreated.")};
  }
}

}  // namespace

std::string describe(Result result) {
  switch (result) {
    case Result::not_supported: return "not supported";
    case Result::no_permission: return "no permission";
    case Result::not_found: return "not found";
    case Result::insufficient_power: return "the GPU's power cables are not attached";
    case Result::driver_not_loaded: return "the driver is not loaded";
    case Result::timeout: return "the driver timed out";
    case Result::interrupt_problem: return "the GPU's interrupts do not arrive";
    case Result::function_not_found:
    case Result::struct_version_mismatch: return "this driver lacks the query";
    case Result::deprecated: return "this driver has dropped the query";
    case Result::corrupted_inforom: return "the GPU's infoROM is corrupt";
    case Result::not_ready: return "the driver is not ready";
    case Result::invalid_state: return "the GPU is in an invalid state for this query";
    case Result::gpu_is_lost: return "the GPU has fallen off the bus";
    case Result::reset_required: return "the GPU needs a reset";
    case Result::blocked_by_system: return "blocked by the operating system";
    case Result::version_mismatch: return "the library and the kernel module differ in version";
    case Result::unknown: return "unknown error";
    default: return fmt::format("NVML error {}", static_cast<int>(result));
  }
}

void ResultTraits<Result>::fail(const char* call, Result result) {
  const auto why = fmt::format("{} answered: {}.", call, describe(result));
  switch (result) {
    case Result::reset_required: throw DeviceFaultError{"The GPU needs a reset.", why, remedies::reset_gpu};
    case Result::insufficient_power:
      throw DeviceFaultError{"The GPU does not get enough power.", why,
                             remedies::or_change_machine("Attach all of the card's power cables.")};
    case Result::gpu_is_lost:
    case Result::interrupt_problem:
    case Result::unknown:
      throw DeviceFaultError{
          "The GPU is lost.", why,
          remedies::or_change_machine("Look for Xid messages in the kernel log (dmesg), then reboot. If the GPU is "
                                      "lost again, reseat the card and its power cables.")};
    case Result::no_permission:
    case Result::blocked_by_system:
      throw UnavailableError{
          "This process may not use the GPU.", why,
          remedies::or_tell_provider(
              "Check the permissions of /dev/nvidia*, and which devices this job or container was given.")};
    default: throw InternalError{"An NVML call failed.", why};
  }
}

Nvml::Nvml() {
  if (const auto result = init_.attempt(); result != Result::success) {
    throw_problem(explain_failed_init(result, library_.path()));
  }
}

}  // namespace gpuinfo::driver
