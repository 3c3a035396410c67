#pragma once

#include "core/check_id.hpp"

// Checks of the memory test.
namespace gpuinfo::checks {

inline const CheckId memtest_data{{
    .id = "memtest.data",
    .section = Section::memtest,
    .rule = "Fail on any wrong word in device memory or shared memory. `memtest.shared_memory` warns if an SM was not "
            "reached.",
    .remedy = "Reset the GPU; replace it if errors recur",
    .remedy_needs_owner = true,
    .skippable = true,
}};
inline const CheckId memtest_shared_memory = declare_like(memtest_data, "memtest.shared_memory");

inline const CheckId memtest_registers{{
    .id = "memtest.registers",
    .section = Section::memtest,
    .rule = "Fail on any wrong word in the registers or L2. `memtest.registers` warns if an SM was not reached.",
    .remedy = "Reset the GPU; replace it if errors recur",
    .remedy_needs_owner = true,
    .skippable = true,
}};
inline const CheckId memtest_cache = declare_like(memtest_registers, "memtest.cache");

inline const CheckId memtest_coverage{{
    .id = "memtest.coverage",
    .section = Section::memtest,
    .rule = "Warns if other jobs limited how much memory was tested. Incomplete if the test could allocate under 90% "
            "of what it meant to test, or was limited because the GPU's processes could not be listed.",
    .remedy = "Test again when the GPU is idle",
    .skippable = true,
}};

inline const CheckId memtest_earlier_faults{{
    .id = "memtest.earlier_faults",
    .section = Section::memtest,
    .rule =
        "In `memtest`: warns if the driver had recorded an uncorrectable error or a bad row or page before the test",
    .remedy = "Run `gpuinfo check`",
}};

inline const CheckId memtest_verification{{
    .id = "memtest.verification",
    .section = Section::memtest,
    .rule = "Incomplete if the memory test ended early or [cannot be trusted](memtest.md)",
    .remedy = "Run `gpuinfo memtest --self-test`",
}};

}  // namespace gpuinfo::checks
