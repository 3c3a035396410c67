#pragma once

#include "core/check_id.hpp"

// Checks of the driver stack.
namespace gpuinfo::checks {

inline const CheckId doctor_pci{{
    .id = "doctor.pci",
    .section = Section::doctor,
    .rule = "One check for each layer of the driver stack, from the PCI bus up to CUDA. The first broken layer is "
            "incomplete, and the exit code is 3. If CUDA works, no layer is reported as broken, however it looks from "
            "inside a container.",
    .remedy = "See the message",
}};
inline const CheckId doctor_kernel_module = declare_like(doctor_pci, "doctor.kernel_module");
inline const CheckId doctor_container = declare_like(doctor_pci, "doctor.container");
inline const CheckId doctor_device_files = declare_like(doctor_pci, "doctor.device_files");
inline const CheckId doctor_libraries = declare_like(doctor_pci, "doctor.libraries");
inline const CheckId doctor_variables = declare_like(doctor_pci, "doctor.variables");
inline const CheckId doctor_fabric = declare_like(doctor_pci, "doctor.fabric");
inline const CheckId doctor_cuda = declare_like(doctor_pci, "doctor.cuda");

inline const CheckId doctor_compute_mode{{
    .id = "doctor.compute_mode",
    .section = Section::doctor,
    .subject = "The compute mode",
    .rule = "In `doctor`: incomplete if the compute mode prohibits every context",
    .remedy = "Ask the administrator or the provider",
}};

inline const CheckId doctor_kernel_log{{
    .id = "doctor.kernel_log",
    .section = Section::doctor,
    .rule = "In `doctor`: warns if a line of the kernel log explains a missing GPU, and quotes that line",
    .remedy = "Depends on the event",
}};

inline const CheckId doctor_launch{{
    .id = "doctor.launch",
    .section = Section::doctor,
    .rule = "Fails if a test kernel's result is wrong",
    .remedy = "Run `gpuinfo memtest`",
}};

}  // namespace gpuinfo::checks
