#pragma once

#include "core/check_id.hpp"

// Checks that every load makes.
namespace gpuinfo::checks {

inline const CheckId load_ecc{{
    .id = "load.ecc",
    .section = Section::load,
    .subject = "The ECC error count under load",
    .rule = "Fails if the count of uncorrectable ECC errors rises during the run. Warns if the count of corrected "
            "errors rises.",
    .remedy = "Reset the GPU; replace it if errors recur",
    .remedy_needs_owner = true,
    .skippable = true,
}};

inline const CheckId load_row_remapping{{
    .id = "load.row_remapping",
    .section = Section::load,
    .subject = "Row remapping under load",
    .rule = "Fail if a row or page is marked bad during the run",
    .remedy = "Reset the GPU",
    .remedy_needs_owner = true,
    .skippable = true,
}};
inline const CheckId load_retired_pages =
    declare_like(load_row_remapping, "load.retired_pages", "Page retirement under load");

inline const CheckId load_recovery{{
    .id = "load.recovery",
    .section = Section::load,
    .subject = "Whether the GPU needs a reset after the load",
    .rule = "Fails if the driver asks for a reset or a reboot, before or after the load",
    .remedy = "Do what the driver asks",
    .remedy_needs_owner = true,
    .skippable = true,
}};

inline const CheckId load_slowdown{{
    .id = "load.slowdown",
    .section = Section::load,
    .subject = "Clock throttling under load",
    .rule = "Fails on any hardware thermal slowdown or power brake, or on another hardware slowdown that shows in most "
            "samples or in 30 of them. Warns if that shows in two or more, or on a software thermal slowdown of a card "
            "that is not just holding its target temperature.",
    .remedy = "Check the cooling and the power supply",
    .remedy_needs_owner = true,
    .skippable = true,
}};

inline const CheckId load_temperature{{
    .id = "load.temperature",
    .section = Section::load,
    .subject = "The temperature under load",
    .rule = "Fails at the card's slowdown threshold. Incomplete if `--max-temperature` stopped the load. That option "
            "replaces the threshold as the point at which a load stops.",
    .remedy = "Check the cooling",
    .remedy_needs_owner = true,
    .skippable = true,
}};

inline const CheckId load_xid{{
    .id = "load.xid",
    .section = Section::load,
    .subject = "Whether the load caused an Xid",
    .rule = "The rule of `health.xid`, for events during the run. Xid 109 fails, unless another job or the user's "
            "kernel may have caused it.",
    .remedy = "Depends on the Xid",
    .skippable = true,
}};

inline const CheckId load_skipped{{
    .id = "load.skipped",
    .section = Section::load,
    .rule = "Says that `--require-idle` kept the load off a GPU",
}};

inline const CheckId memtest_stage{{
    .id = "memtest",
    .section = Section::load,
    .rule = "Say that `--skip` left out that stage of `check`",
}};
inline const CheckId burn_stage = declare_like(memtest_stage, "burn");
inline const CheckId stream_stage = declare_like(memtest_stage, "stream");
inline const CheckId bench_stage = declare_like(memtest_stage, "bench");

}  // namespace gpuinfo::checks
