#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "core/checks/doctor.hpp"
#include "core/remedies.hpp"
#include "core/text.hpp"
#include "diagnostics/doctor/doctor.hpp"
#include "health/rules.hpp"

namespace gpuinfo::doctor {
namespace {

// The finding for one layer of the driver stack. `fix` is set only if the layer looks broken.
struct Look {
  std::string finding;
  std::string fix{};
  bool seen = true;
  ErrorKind kind = ErrorKind::no_driver;
};

Look not_seen(std::string why) {
  return {std::move(why), "", false};
}

bool has_variable(const Facts& facts, std::string_view start) {
  return std::ranges::any_of(facts.variables, [&](const std::string& each) { return each.starts_with(start); });
}

bool can_open(const Facts& facts, std::string_view path) {
  return std::ranges::any_of(facts.device_files,
                             [&](const DeviceFile& file) { return file.path == path && file.error_number == 0; });
}

Look look_at_bus(const Facts& facts, const Trial& trial) {
  if (facts.in_wsl) return not_seen("Under WSL, the GPU is on Windows' bus.");
  const bool other_signs = facts.module_version || can_open(facts, "/dev/nvidiactl") || !trial.gpus.empty();
  if (!facts.pci_gpus || facts.pci_gpus->empty()) {
    if (other_signs) return not_seen("No NVIDIA GPU shows on the PCI bus here, but its driver is present.");
    return {facts.pci_gpus ? "This machine has no NVIDIA GPU: there is none on the PCI bus."
                           : "No NVIDIA GPU can be found: neither a PCI bus nor a driver shows here.",
            remedies::or_tell_provider(
                "If the machine should have a GPU, attach it to the virtual machine or container, or reseat the card."),
            true, ErrorKind::no_device};
  }
  const auto& gpus = *facts.pci_gpus;
  const auto bound_to = [&](std::string_view driver) {
    return static_cast<std::uint64_t>(std::ranges::count(gpus, driver, &node::PciGpu::driver));
  };
  const auto count = format_count(gpus.size(), "NVIDIA GPU");
  if (bound_to("nvidia") > 0)
    return {fmt::format("{} on the PCI bus, {} bound to the nvidia driver.", count, bound_to("nvidia"))};
  if (bound_to("nouveau") > 0)
    return {
        "The nouveau driver holds the GPU, and has no CUDA.",
        remedies::or_tell_provider("Blacklist nouveau, install the NVIDIA driver, rebuild the initramfs and reboot.")};
  if (bound_to("vfio-pci") > 0)
    return {"vfio-pci holds the GPU for a virtual machine.",
            remedies::or_tell_provider("Use the GPU in that virtual machine, or bind it to the nvidia driver.")};
  if (!facts.module_version) return {fmt::format("{} on the PCI bus.", count)};
  return {
      "The kernel module is loaded, but did not bind to the GPU.",
      remedies::or_tell_provider("Read the kernel log (dmesg): the driver may be too old or too new for this card.")};
}

Look look_at_module(const Facts& facts, const Trial& /*trial*/) {
  if (facts.in_wsl) return not_seen("Under WSL, Windows provides the driver.");
  if (facts.module_version) return {fmt::format("The kernel module {} is loaded.", *facts.module_version)};
  if (can_open(facts, "/dev/nvidiactl")) return not_seen("The kernel module's version cannot be read here.");
  return {"The NVIDIA kernel module is not loaded.",
          remedies::or_tell_provider(
              "Install the driver on the host and run modprobe nvidia. After a kernel update, rebuild "
              "the module (dkms autoinstall); under Secure Boot, sign it.")};
}

Look look_at_container(const Facts& facts, const Trial& /*trial*/) {
  if (facts.in_wsl) {
    if (!can_open(facts, "/dev/dxg"))
      return {"WSL offers no GPU: /dev/dxg is missing.", "Use WSL 2, and install the NVIDIA driver on Windows."};
    if (facts.cuda_library && !facts.cuda_library->version.empty() &&
        facts.cuda_library->path.find("/wsl/") == std::string::npos) {
      return {fmt::format("A Linux driver's {} hides WSL's own CUDA library.", facts.cuda_library->path),
              "Remove the Linux driver packages: WSL uses /usr/lib/wsl/lib."};
    }
    return {"WSL offers the GPU."};
  }
  if (!facts.in_container) return not_seen("gpuinfo is not running in a container.");
  const auto control = std::ranges::find(facts.device_files, "/dev/nvidiactl", &DeviceFile::path);
  if (control != facts.device_files.end() && control->error_number == ENOENT) {
    return {
        "This container was started without GPU access.",
        remedies::or_tell_provider("Start the container with --gpus all, or request nvidia.com/gpu. The host needs the "
                                   "NVIDIA Container Toolkit."),
        true, ErrorKind::no_device};
  }
  if (!facts.cuda_library && facts.nvml_library)
    return {"This container was given NVML, but not CUDA.",
            remedies::or_tell_provider("Start the container with NVIDIA_DRIVER_CAPABILITIES=compute,utility.")};
  return {"This container was given GPU access."};
}

Look look_at_device_files(const Facts& facts, const Trial& /*trial*/) {
  if (facts.in_wsl || facts.device_files.empty()) return not_seen("No /dev/nvidia* file was tried.");
  const auto is_gpu = [](const DeviceFile& file) {
    return to_integer(file.path.substr(std::string_view{"/dev/nvidia"}.size())).has_value();
  };
  // A scheduler may deny a job the other jobs' GPUs, so one accessible GPU is enough.
  const bool has_gpu = std::ranges::any_of(
      facts.device_files, [&](const DeviceFile& file) { return is_gpu(file) && file.error_number == 0; });
  for (const auto& file : facts.device_files) {
    if (file.error_number == 0 || (is_gpu(file) && has_gpu)) continue;
    const auto finding = fmt::format("{} cannot be opened: {}.", file.path, errno_text(file.error_number));
    if (file.error_number == EACCES)
      return {finding,
              remedies::or_tell_provider("Add this user to the file's group, or set NVreg_DeviceFileMode=0666.")};
    if (file.error_number == EPERM)
      return {finding,
              remedies::or_tell_provider("A device cgroup denies access. A container can lose access when the host "
                                         "runs systemctl daemon-reload: recreate the container.")};
    return {finding, remedies::or_tell_provider(
                         file.path.ends_with("uvm")
                             ? "Load the nvidia-uvm module: nvidia-modprobe -u -c 0."
                             : "Create the device files: run nvidia-modprobe -c 0, or nvidia-smi as root.")};
  }
  if (!has_gpu)
    return {
        "There is no /dev/nvidiaN file for any GPU.",
        remedies::or_tell_provider("Give this container or job a GPU, or run nvidia-smi as root to create the files."),
        true, ErrorKind::no_device};
  return {"The device files can be opened."};
}

Look look_at_libraries(const Facts& facts, const Trial& trial) {
  if (!facts.cuda_library)
    return {"libcuda.so.1 cannot be loaded.",
            remedies::or_tell_provider("Install the driver's user-space libraries, and run ldconfig.")};
  const auto& [path, version] = *facts.cuda_library;
  if (path.find("/stubs/") != std::string::npos) {
    return {fmt::format("{} is a toolkit's stub, not the driver.", path),
            "Take the stubs folder out of LD_LIBRARY_PATH and /etc/ld.so.conf.d."};
  }
  const auto differs = [&](const Library& library) {
    return facts.module_version && !library.version.empty() && library.version != *facts.module_version;
  };
  const auto mismatch = [&](const Library& library) {
    return fmt::format("The kernel module is {}, but {} is {}.", *facts.module_version, library.path, library.version);
  };
  const auto repair = remedies::or_tell_provider(
      "Reboot. If that does not help, reinstall the driver, and remove old libraries from the library path.");
  if (differs(*facts.cuda_library) && path.find("/compat") == std::string::npos)
    return {mismatch(*facts.cuda_library), repair};
  if (differs(*facts.cuda_library) && !trial.worked && trial.problem && trial.problem->kind == ErrorKind::no_driver) {
    return {
        mismatch(*facts.cuda_library),
        remedies::or_tell_provider("That forward-compatibility library needs a data-centre GPU and a driver that it "
                                   "supports. Remove cuda-compat, or update the driver.")};
  }
  if (facts.nvml_library && differs(*facts.nvml_library)) return {mismatch(*facts.nvml_library), repair};
  return {fmt::format("The CUDA library is {}, and NVML is {}.", path,
                      facts.nvml_library ? facts.nvml_library->path : "not installed")};
}

Look look_at_variables(const Facts& facts, const Trial& trial) {
  const auto& problem = trial.problem;
  if (problem && problem->kind == ErrorKind::no_device && has_variable(facts, "CUDA_VISIBLE_DEVICES="))
    return {problem->summary(), problem->remedy, true, problem->kind};
  if (facts.variables.empty()) return {"No environment variable that affects CUDA is set."};
  return {fmt::format("These environment variables affect CUDA: {}.", join(facts.variables, ", "))};
}

bool is_registered(const node::Gpu& gpu) {
  return gpu.health.fabric && gpu.health.fabric->state == node::FabricState::registered;
}

Look look_at_fabric(const Facts& /*facts*/, const Trial& trial) {
  const auto count = [&](auto holds) { return static_cast<std::uint64_t>(std::ranges::count_if(trial.gpus, holds)); };
  const auto on_fabric = count([](const node::Gpu& gpu) { return gpu.health.fabric && !gpu.id.mig_enabled.is(true); });
  const auto waiting =
      on_fabric - count([](const node::Gpu& gpu) { return is_registered(gpu) && !gpu.id.mig_enabled.is(true); });
  if (on_fabric == 0) return not_seen("No GPU reports an NVSwitch fabric.");
  if (waiting == 0) return {"Every GPU is registered with the NVSwitch fabric."};
  return {fmt::format("{} not registered with the NVSwitch fabric.", format_count(waiting, "GPU")),
          remedies::or_tell_provider(
              "Start nvidia-fabricmanager, whose version must match the driver's, and read its log.")};
}

Look look_at_cuda(const Facts& /*facts*/, const Trial& trial) {
  if (!trial.problem || !trial.problem->blames_stack()) {
    return trial.worked ? Look{"CUDA starts."} : not_seen("CUDA ran on no GPU. Each GPU's result says why.");
  }
  Look look{trial.problem->summary(), trial.problem->remedy, true, trial.problem->kind};
  if (look.fix.empty()) look.fix = remedies::or_tell_provider("Read the kernel log (dmesg).");
  const bool fabric_is_up = !trial.gpus.empty() && std::ranges::all_of(trial.gpus, is_registered);
  if (trial.problem->cause == Cause::system_not_ready && fabric_is_up)
    look.fix = remedies::or_tell_provider(
        "The fabric is up, so the cause lies elsewhere: read the kernel log (dmesg), and reset the GPUs.");
  return look;
}

// Just after boot, CUDA is not ready until the fabric manager has trained the links. Nothing is broken yet.
bool is_fabric_starting(const Facts& facts, const Trial& trial) {
  const auto has_failed = [](const node::Gpu& gpu) {
    return gpu.health.fabric && gpu.health.fabric->state == node::FabricState::failed;
  };
  return trial.problem && trial.problem->cause == Cause::system_not_ready && facts.uptime &&
         *facts.uptime < health::fabric_start_up && std::ranges::none_of(trial.gpus, has_failed);
}

}  // namespace

Diagnosis diagnose(const Facts& facts, Trial trial) {
  using Layer = std::pair<CheckId, Look (*)(const Facts&, const Trial&)>;
  const std::array<Layer, 8> layers{{{checks::doctor_pci, look_at_bus},
                                     {checks::doctor_kernel_module, look_at_module},
                                     {checks::doctor_container, look_at_container},
                                     {checks::doctor_device_files, look_at_device_files},
                                     {checks::doctor_libraries, look_at_libraries},
                                     {checks::doctor_variables, look_at_variables},
                                     {checks::doctor_fabric, look_at_fabric},
                                     {checks::doctor_cuda, look_at_cuda}}};
  if (!trial.problem) trial.problem = health::problem_of_all(trial.targets);
  // A lost GPU has a problem of its own, which must not hide that the stack fails for all the others.
  for (const auto& target : trial.targets) {
    if (!trial.problem && !trial.worked && target.problem && target.problem->blames_stack())
      trial.problem = target.problem;
  }
  if (is_fabric_starting(facts, trial)) {
    const Problem starting{
        ErrorKind::stopped,
        fmt::format("CUDA is not ready yet, {} after boot: the NVSwitch fabric is probably still starting.",
                    format_duration(*facts.uptime)),
        "",
        "Check again in a few minutes. If CUDA is still not ready then, make sure that nvidia-fabricmanager is "
        "running."};
    return {{check_for(checks::doctor_fabric, starting)}, starting};
  }
  const bool stack_failed = trial.problem && trial.problem->blames_stack();
  Diagnosis diagnosis{{}, trial.problem};
  for (const auto& [id, look_at] : layers) {
    const auto [finding, fix, seen, kind] = look_at(facts, trial);
    if (fix.empty()) {
      diagnosis.layers.push_back({id, seen ? CheckStatus::pass : CheckStatus::skip, finding});
    } else if (stack_failed) {
      diagnosis.layers.push_back({id, CheckStatus::incomplete, finding, fix});
      diagnosis.error = Problem{kind, finding, "", fix};
      break;
    } else {
      diagnosis.layers.push_back(
          {id, CheckStatus::skip,
           finding + (trial.worked ? " That does not stop CUDA here." : " CUDA ran on no GPU, so this may matter too."),
           trial.worked ? "" : fix});
    }
  }
  return diagnosis;
}

}  // namespace gpuinfo::doctor
