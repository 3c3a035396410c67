#pragma once

#include "core/check_id.hpp"

// Checks of the burn.
namespace gpuinfo::checks {

inline const CheckId burn_results{{
    .id = "burn.results",
    .section = Section::burn,
    .rule = "Fails on any wrong result, and names its SM and unit. Level `quick` verifies each unit once on every SM. "
            "Level `full` also [burns](burn.md) for 30 s, unless a job is running.",
    .remedy = "Repeat the burn; replace the card if errors recur",
    .remedy_needs_owner = true,
    .skippable = true,
}};

inline const CheckId burn_coverage{{
    .id = "burn.coverage",
    .section = Section::burn,
    .rule = "Incomplete if a unit did not reach every SM, a planted fault was missed, or the burn ended early. Warns "
            "if this build has no code for one of the GPU's units.",
    .remedy = "Run `gpuinfo burn --self-test`",
}};

inline const CheckId burn_earlier_faults{{
    .id = "burn.earlier_faults",
    .section = Section::burn,
    .rule = "In `burn`: the rule of `memtest.earlier_faults`",
    .remedy = "Run `gpuinfo check`",
}};

inline const CheckId burn_rate{{
    .id = "burn.rate",
    .section = Section::burn,
    .subject = "Whether the tensor rate holds",
    .rule = "Warns if the tensor rate in the last seconds is 15% below the rate in the first seconds",
    .remedy = "Check the cooling",
    .remedy_needs_owner = true,
    .skippable = true,
}};

inline const CheckId burn_sm_speed{{
    .id = "burn.sm_speed",
    .section = Section::burn,
    .subject = "The speed of each SM",
    .rule = "Warns if an SM is 15% slower than the median SM",
    .remedy = "Reset the GPU; replace it if the SM stays slow",
    .remedy_needs_owner = true,
    .skippable = true,
}};

inline const CheckId burn_clock{{
    .id = "burn.clock",
    .section = Section::burn,
    .subject = "The SM clock",
    .rule = "Warns if, under a light load with no throttling, the SM clock stays below both 80% of the maximum clock "
            "and 95% of the rated clock",
    .remedy = "Unlock the clocks; then cut the machine's power",
    .remedy_needs_owner = true,
    .skippable = true,
}};

inline const CheckId burn_outlier{{
    .id = "burn.outlier",
    .section = Section::burn,
    .rule = "Warns if the tensor rate is 10% behind the median of the node's identical GPUs",
    .remedy = "Compare the power limits and temperatures in `gpuinfo info -v`",
    .skippable = true,
}};

}  // namespace gpuinfo::checks
