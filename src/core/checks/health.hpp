#pragma once

#include "core/check_id.hpp"

// Checks of the counters and the kernel log, which need no load.
namespace gpuinfo::checks {

inline const CheckId health_ecc{{
    .id = "health.ecc",
    .section = Section::health,
    .subject = "The ECC error count",
    .rule = "Fails on any uncorrectable ECC error since the driver was loaded",
    .remedy = "Reset the GPU",
    .remedy_needs_owner = true,
    .skippable = true,
}};

inline const CheckId health_row_remapping{{
    .id = "health.row_remapping",
    .section = Section::health,
    .subject = "Row remapping",
    .rule = "Fails if a row remap is pending or has failed, or if 512 rows were remapped for uncorrectable errors",
    .remedy = "Reset the GPU for a pending remap; otherwise replace it",
    .remedy_needs_owner = true,
    .skippable = true,
}};

inline const CheckId health_retired_pages{{
    .id = "health.retired_pages",
    .section = Section::health,
    .subject = "Page retirement",
    .rule = "On older cards: fails if a page retirement is pending, or if 63 pages are retired",
    .remedy = "Reset the GPU for a pending retirement; otherwise replace it",
    .remedy_needs_owner = true,
    .skippable = true,
}};

inline const CheckId health_sram{{
    .id = "health.sram",
    .section = Section::health,
    .subject = "The SRAM error threshold",
    .rule = "Warns if on-chip (SRAM) errors have passed the driver's threshold",
    .remedy = "Plan to replace the card",
    .remedy_needs_owner = true,
    .skippable = true,
}};

inline const CheckId health_recovery{{
    .id = "health.recovery",
    .section = Section::health,
    .subject = "Whether the GPU needs a reset",
    .rule = "Fails if the driver asks for a GPU reset, a bus reset or a reboot. Warns if it asks to drain peer traffic "
            "or to recover the IMEX domain.",
    .remedy = "Do what the driver asks",
    .remedy_needs_owner = true,
    .skippable = true,
}};

inline const CheckId health_repair{{
    .id = "health.repair",
    .section = Section::health,
    .subject = "The memory's repair status",
    .rule = "Fails if memory cannot be repaired, or if a memory channel or a pair of SMs awaits repair",
    .remedy = "Reset the GPU for a pending repair; otherwise replace it",
    .remedy_needs_owner = true,
    .skippable = true,
}};

inline const CheckId health_inforom{{
    .id = "health.inforom",
    .section = Section::health,
    .subject = "The infoROM",
    .rule = "Warns if the infoROM is corrupt. The passive level skips this check, which takes 70 ms.",
    .remedy = "Reflash the infoROM",
    .remedy_needs_owner = true,
    .skippable = true,
}};

inline const CheckId health_xid{{
    .id = "health.xid",
    .section = Section::health,
    .subject = "The GPU's Xid history in the kernel log",
    .rule = "Takes the status of the GPU's most serious event in [the kernel log](kernel-log.md) within `--since`",
    .remedy = "Depends on the Xid",
    .skippable = true,
}};

inline const CheckId node_kernel_log{{
    .id = "node.kernel_log",
    .section = Section::health,
    .subject = "The kernel log",
    .rule = "The rule of `health.xid`, for GPUs that are no longer listed, NVSwitches, and failed initialisation",
    .remedy = "Depends on the event",
    .skippable = true,
}};

inline const CheckId health_slowdown{{
    .id = "health.slowdown",
    .section = Section::health,
    .subject = "Clock throttling",
    .rule = "Warns if a thermal or hardware throttle reason is active now. The power cap does not count, nor does a "
            "card that holds its target temperature.",
    .remedy = "Check the cooling and the power supply",
    .remedy_needs_owner = true,
    .skippable = true,
}};

inline const CheckId health_temperature{{
    .id = "health.temperature",
    .section = Section::health,
    .subject = "The temperature",
    .rule = "Warns at the card's slowdown threshold. Fails at its shutdown threshold, or at `--max-temperature`. The "
            "peak under load counts.",
    .remedy = "Check the cooling",
    .remedy_needs_owner = true,
    .skippable = true,
}};

inline const CheckId health_power_limit{{
    .id = "health.power_limit",
    .section = Section::health,
    .subject = "The power limit",
    .rule = "Warns if the power limit is below the card's default",
    .remedy = "Ask the administrator or the provider",
    .skippable = true,
}};

inline const CheckId health_fabric{{
    .id = "health.fabric",
    .section = Section::health,
    .subject = "The NVSwitch fabric",
    .rule = "Fails if the GPU is not registered with its NVSwitch fabric, or the fabric's health mask shows a fault. "
            "Warns if the GPU is still registering in the driver's first 10 minutes, or if the fabric's capacity is "
            "limited. Skipped under MIG.",
    .remedy = "Start the fabric manager, and read its log",
    .remedy_needs_owner = true,
    .skippable = true,
}};

inline const CheckId health_nvlink{{
    .id = "health.nvlink",
    .section = Section::health,
    .subject = "NVLink",
    .rule =
        "Fails if fewer links are up than `--expect-nvlinks`, if all the links of a GPU on a baseboard are down, if a "
        "link failed to recover, on a recovery or a replay during the run, or on 100 CRC errors a second. Warns if "
        "some links of a GPU on a baseboard are down, if a bridged card has fewer links than identical cards, if a "
        "link had to recover earlier, or on a CRC error during the run or one error a minute since boot.",
    .remedy = "Reset the GPUs; then inspect the board or bridge",
    .remedy_needs_owner = true,
    .skippable = true,
}};

inline const CheckId health_idle{{
    .id = "health.idle",
    .section = Section::health,
    .subject = "Whether a job uses the GPU",
    .rule = "With `--require-idle`: fails on a compute process, on over 256 MiB in use by no listed process (1.5 GiB "
            "beside a display), or on utilisation that stays above 10%. With a display, utilisation is ignored, and so "
            "is a quarter of the memory if the display's own use is not known. A desktop's compositor and an MPS "
            "server without clients do not count as jobs, nor does the host's page cache in a Grace Hopper's memory.",
    .remedy = "Run `gpuinfo memstat`",
    .skippable = true,
}};

inline const CheckId pcie_replays{{
    .id = "pcie.replays",
    .section = Section::health,
    .subject = "The PCIe replay count",
    .rule = "Warns if PCIe replays exceed DCGM's rate for the link (31 a minute at generation 5 x16). The rate is "
            "taken during the load, or since boot if there was no load.",
    .remedy = "Reseat the card",
    .remedy_needs_owner = true,
    .skippable = true,
}};

inline const CheckId node_gpu_count{{
    .id = "node.gpu_count",
    .section = Section::health,
    .rule = "Fails if the number of GPUs differs from `--expect-gpus`. Outside a container, warns if the PCI bus has "
            "more GPUs than the driver lists.",
    .remedy = "Reboot; then reseat the card",
    .remedy_needs_owner = true,
    .skippable = true,
}};

inline const CheckId node_distinct_gpus{{
    .id = "node.distinct_gpus",
    .section = Section::health,
    .subject = "Whether the GPUs are distinct cards",
    .rule = "Fails if a UUID or PCI address is listed twice",
    .remedy = "Do not trust the host's GPU count",
    .remedy_needs_owner = true,
    .skippable = true,
}};

}  // namespace gpuinfo::checks
