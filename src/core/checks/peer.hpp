#pragma once

#include "core/check_id.hpp"

// Checks of copies between GPUs.
namespace gpuinfo::checks {

inline const CheckId bench_peer{{
    .id = "bench.peer",
    .section = Section::peer,
    .subject = "The rate of bench.peer",
    .rule = "Fails if a copy between GPUs delivers wrong data or hangs",
    .remedy = "Depends on the likely cause in the message",
    .skippable = true,
}};

inline const CheckId bench_peer_rate{{
    .id = "bench.peer_rate",
    .section = Section::peer,
    .subject = "The rate between GPUs",
    .rule = "Warns if a pair's copy rate is below 65% of its NVLinks' limit, or below 35% of its link's limit behind a "
            "PCIe switch. Also warns if a pair is 4.5% (over PCIe, 40%) behind other pairs with the same path. With "
            "all pairs at once behind NVSwitches, warns if a GPU is 25% behind the median.",
    .remedy = "Depends on the likely cause in the message",
    .skippable = true,
}};

}  // namespace gpuinfo::checks
