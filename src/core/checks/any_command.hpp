#pragma once

#include "core/check_id.hpp"

// Checks that any command can make.
namespace gpuinfo::checks {

inline const CheckId gpu_responsive{{
    .id = "gpu.responsive",
    .section = Section::any_command,
    .rule = "Fails if the GPU is lost, hangs, awaits a reset or reports an uncorrectable error. A crash of gpuinfo's "
            "own kernel also fails, if an identical GPU completed the same work or a hardware Xid came with the crash.",
    .remedy = "See the message",
}};

inline const CheckId gpu_usable{{
    .id = "gpu.usable",
    .section = Section::any_command,
    .rule = "Incomplete if gpuinfo cannot use a sound GPU because of the GPU's mode, permissions, a licence or this "
            "build. Skipped for a GPU that this process may not open and that `CUDA_VISIBLE_DEVICES` leaves out.",
    .remedy = "See the message",
}};

inline const CheckId run_finished{{
    .id = "run.finished",
    .section = Section::any_command,
    .rule = "Incomplete if a deadline, a signal, a lack of memory, overheating or a worker's crash ended the run. Also "
            "incomplete if a passive check could judge none of a GPU's counters.",
    .remedy = "Run again",
}};

inline const CheckId driver_nvml{{
    .id = "driver.nvml",
    .section = Section::any_command,
    .rule = "Warns if NVML is broken but CUDA works",
    .remedy = "Run `gpuinfo doctor`",
    .skippable = true,
}};

inline const CheckId driver_cuda{{
    .id = "driver.cuda",
    .section = Section::any_command,
    .rule = "Warns if CUDA is broken but NVML works",
    .remedy = "Run `gpuinfo doctor`",
}};

inline const CheckId usage_units{{
    .id = "usage.units",
    .section = Section::any_command,
    .rule = "Warns if an amount of GPU memory under 1,000,000 is given without a unit, and so means bytes",
    .remedy = "Add a unit, such as `MiB`",
}};

}  // namespace gpuinfo::checks
