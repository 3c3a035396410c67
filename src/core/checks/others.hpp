#pragma once

#include "core/check_id.hpp"

// Checks of the self-tests, alloc-test, devices, info, memstat and kernel.
namespace gpuinfo::checks {

inline const CheckId selftest_flips{{
    .id = "selftest.flips",
    .section = Section::others,
    .rule = "Fail unless the injected faults are reported exactly",
    .remedy = "Do not trust that test's passes on this GPU",
}};
inline const CheckId selftest_aliasing = declare_like(selftest_flips, "selftest.aliasing");
inline const CheckId selftest_flood = declare_like(selftest_flips, "selftest.flood");
inline const CheckId selftest_units = declare_like(selftest_flips, "selftest.units");
inline const CheckId selftest_every_sm = declare_like(selftest_flips, "selftest.every_sm");
inline const CheckId selftest_traffic = declare_like(selftest_flips, "selftest.traffic");

inline const CheckId alloc_capacity{{
    .id = "alloc.capacity",
    .section = Section::others,
    .rule = "Warns if the largest allocation is under 90% of what was tried",
    .remedy = "Reset the GPU",
    .remedy_needs_owner = true,
}};

inline const CheckId alloc_fits{{
    .id = "alloc.fits",
    .section = Section::others,
    .rule = "Fails if `--size` cannot be allocated, written and read back",
    .remedy = "Run `gpuinfo memstat`",
}};

inline const CheckId alloc_churn{{
    .id = "alloc.churn",
    .section = Section::others,
    .rule = "Fail on wrong data. `alloc.recovery` also fails if an impossible allocation is granted, but only warns if "
            "the driver spills into host memory.",
    .remedy = "Run `gpuinfo memtest`",
}};
inline const CheckId alloc_pinned = declare_like(alloc_churn, "alloc.pinned");
inline const CheckId alloc_host = declare_like(alloc_churn, "alloc.host");
inline const CheckId alloc_recovery = declare_like(alloc_churn, "alloc.recovery");

inline const CheckId alloc_leak{{
    .id = "alloc.leak",
    .section = Section::others,
    .rule =
        "Fails if freed memory does not come back, and each of five more rounds of allocating and freeing loses more",
    .remedy = "Reset the GPU, or update the driver",
    .remedy_needs_owner = true,
}};

inline const CheckId alloc_timing{{
    .id = "alloc.timing",
    .section = Section::others,
    .rule = "Incomplete if the pool could not be timed",
}};

inline const CheckId devices_order{{
    .id = "devices.order",
    .section = Section::others,
    .rule = "Warns if the visible GPUs have different orders in nvidia-smi, in CUDA and by speed",
}};

inline const CheckId devices_visible{{
    .id = "devices.visible",
    .section = Section::others,
    .rule = "Says why a GPU is hidden from CUDA",
}};

inline const CheckId devices_topology{{
    .id = "devices.topology",
    .section = Section::others,
    .subject = "The topology",
    .rule = "Incomplete if part of `--topology` could not be read",
}};

inline const CheckId info_fault{{
    .id = "info.fault",
    .section = Section::others,
    .rule = "Warns if the ECC count, the bad rows or pages, or the recovery action would fail `check`",
    .remedy = "Run `gpuinfo check`",
}};

inline const CheckId devices_pick{{
    .id = "devices.pick",
    .section = Section::others,
    .rule =
        "Fails if too few GPUs are usable. Incomplete if GPUs whose state could not be read might make up the number.",
}};

inline const CheckId memory_required_free{{
    .id = "memory.required_free",
    .section = Section::others,
    .rule = "Fails if less memory is free than `--require-free`",
}};

inline const CheckId memory_unattributed{{
    .id = "memory.unattributed",
    .section = Section::others,
    .rule = "Warn if the listed processes account for much less (`memory.unattributed`) or much more (`memory.spill`) "
            "memory than is in use",
}};
inline const CheckId memory_spill = declare_like(memory_unattributed, "memory.spill");

inline const CheckId memory_ledger{{
    .id = "memory.ledger",
    .section = Section::others,
    .subject = "Who holds the GPU's memory",
    .rule = "Incomplete if the memory in use, or the list of processes, cannot be read",
}};

inline const CheckId kernel_compiled{{
    .id = "kernel.compiled",
    .section = Section::others,
    .rule = "Never fail: a compile error or a wrong signature is a usage error, and exits 2",
}};
inline const CheckId kernel_signature = declare_like(kernel_compiled, "kernel.signature");

inline const CheckId kernel_finished{{
    .id = "kernel.finished",
    .section = Section::others,
    .rule =
        "Fail, in that order, if the kernel crashes or times out, writes outside an array, or changes a const array",
}};
inline const CheckId kernel_bounds = declare_like(kernel_finished, "kernel.bounds");
inline const CheckId kernel_const = declare_like(kernel_finished, "kernel.const");

}  // namespace gpuinfo::checks
