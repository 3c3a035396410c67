#pragma once

#include "core/check_id.hpp"

// Checks of the benchmarks.
namespace gpuinfo::checks {

inline const CheckId bench_memory{{
    .id = "bench.memory",
    .section = Section::bench,
    .subject = "The rate of bench.memory",
    .rule = "Fail on wrong data. Warn below a share of the card's physical limit: 60% for memory, 35% for pinned "
            "one-way transfers and 40% for compute. Incomplete if a figure is above the limit. A low compute figure is "
            "not judged beside another process, on a vGPU, or as far as a lowered power limit explains it.",
    .remedy = "See the message",
    .skippable = true,
}};
inline const CheckId bench_transfer = declare_like(bench_memory, "bench.transfer", "The rate of bench.transfer");
inline const CheckId bench_compute = declare_like(bench_memory, "bench.compute", "The rate of bench.compute");

inline const CheckId bench_latency{{
    .id = "bench.latency",
    .section = Section::bench,
    .subject = "The rate of bench.latency",
    .rule = "Fails on wrong data",
    .remedy = "Run `gpuinfo memtest`",
    .skippable = true,
}};

inline const CheckId bench_outlier{{
    .id = "bench.outlier",
    .section = Section::bench,
    .subject = "The rate of bench.outlier",
    .rule = "Warns if a memory or compute figure is 10% behind the median of the node's identical GPUs, or a compute "
            "figure of a throttled GPU 20%",
    .remedy = "Compare the clocks in `gpuinfo info -v`",
    .skippable = true,
}};

inline const CheckId bench_required{{
    .id = "bench.required",
    .section = Section::bench,
    .rule = "Fails if a figure misses `--min` or `--max`",
}};

inline const CheckId pcie_link{{
    .id = "pcie.link",
    .section = Section::bench,
    .subject = "The PCIe link",
    .rule = "Warns if, during a transfer, the PCIe link runs below its maximum generation or the slot's width. Half "
            "the width passes where the slot cannot be seen. So do 8 lanes on a laptop or on a card with a 128-bit "
            "memory bus, and 4 lanes with a 64-bit bus.",
    .remedy = "Reseat the card",
    .remedy_needs_owner = true,
    .skippable = true,
}};

}  // namespace gpuinfo::checks
