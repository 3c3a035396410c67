#pragma once

#include "core/check_id.hpp"

// Checks of run, fit and snapshot.
namespace gpuinfo::checks {

inline const CheckId run_job{{
    .id = "run.job",
    .section = Section::job,
    .rule = "Fails if the job could not start, exited with a code other than 0, or was ended by a signal",
}};

inline const CheckId run_out_of_memory{{
    .id = "run.out_of_memory",
    .section = Section::job,
    .rule =
        "Warns if the driver or a library's pool refused a request, with [the diagnosis](snapshot.md#the-diagnosis)",
}};

inline const CheckId run_crash{{
    .id = "run.crash",
    .section = Section::job,
    .rule =
        "Fails after [a fatal CUDA error](crashes.md), or a bad access under `--guard`. Without that option it only "
        "warns if the job exits with 0, or of a graph's pointer to freed memory.",
}};

inline const CheckId run_guard{{
    .id = "run.guard",
    .section = Section::job,
    .rule = "Warns of what [`--guard`](crashes.md#guard) could not cover. Incomplete if it saw no launch, or not all "
            "of the job.",
}};

inline const CheckId run_leak{{
    .id = "run.leak",
    .section = Section::job,
    .rule = "Warns if a source line's memory [grows steadily](run.md#leaks), or by the rule of `snapshot.leak`",
}};

inline const CheckId run_host_memory{{
    .id = "run.host_memory",
    .section = Section::job,
    .rule = "Warns if the host's OOM killer ended the job, or if the job's [host memory](run.md#host-memory) grows "
            "steadily",
}};

inline const CheckId run_peak{{
    .id = "run.peak",
    .section = Section::job,
    .rule = "Fails if the job's peak is above `--max-peak`; a refused request counts towards the peak. Incomplete if "
            "no GPU work was seen, or if the driver's view missed a part of the job.",
}};

inline const CheckId run_card{{
    .id = "run.card",
    .section = Section::job,
    .rule = "Fails if the job does not fit in [`--card`](fit.md#a-card-of-another-size). Incomplete if the limit did "
            "not cover all of the job, or if the GPU itself had less.",
}};

inline const CheckId run_spill{{
    .id = "run.spill",
    .section = Section::job,
    .rule = "Warns if memory [spilled](fit.md#spilling) to the host, or could not",
}};

inline const CheckId run_jax_preallocation{{
    .id = "run.jax_preallocation",
    .section = Section::job,
    .rule = "Warns if JAX took a share of the card in advance, and either its arrays were not recorded or `--max-peak` "
            "failed",
}};

inline const CheckId run_outside_view{{
    .id = "run.outside_view",
    .section = Section::job,
    .rule = "Warns if NVML could not sample the job, as where a container hides its PIDs",
}};

inline const CheckId run_driver_view{{
    .id = "run.driver_view",
    .section = Section::job,
    .rule = "Warns if the tracer missed a process or an event",
}};

inline const CheckId run_pytorch_view{{
    .id = "run.pytorch_view",
    .section = Section::job,
    .rule = "Warns if a process used PyTorch and its tensors were not all recorded",
}};

inline const CheckId run_pool_view{{
    .id = "run.pool_view",
    .section = Section::job,
    .rule =
        "Warns if a process used CuPy or JAX and its arrays were not all recorded, or if ended processes were left out",
}};

inline const CheckId run_python_stacks{{
    .id = "run.python_stacks",
    .section = Section::job,
    .rule = "Warns if allocations lack their source lines, as with a Python that gpuinfo cannot read",
}};

inline const CheckId run_save{{
    .id = "run.save",
    .section = Section::job,
    .rule = "Incomplete if the recording could not be written, or if the job itself wrote the file of `--output`",
}};

inline const CheckId fit_largest{{
    .id = "fit.largest",
    .section = Section::job,
    .rule = "Fails if no value fits. Warns if the search ended for another reason than the card's memory or `--to`.",
}};

inline const CheckId fit_trial{{
    .id = "fit.trial",
    .section = Section::job,
    .rule = "Incomplete if a trial failed for another reason than memory, was not seen whole, or found the GPU smaller "
            "than `--card`. Warns if the largest value fitted only because the job caught its running out.",
}};

inline const CheckId snapshot_fit{{
    .id = "snapshot.fit",
    .section = Section::job,
    .rule = "Fails if the job [needs](fit.md#the-need) more than `--device-memory`. Warns if the need is an estimate, "
            "and is incomplete if it is a bound that does not decide.",
}};

inline const CheckId snapshot_out_of_memory{{
    .id = "snapshot.out_of_memory",
    .section = Section::job,
    .rule = "Warns if memory ran out, and gives [the diagnosis](snapshot.md). Also warns if the file has no allocation "
            "history.",
}};

inline const CheckId snapshot_crash{{
    .id = "snapshot.crash",
    .section = Section::job,
    .rule = "Warns if the recording has what `run.crash` reports",
}};

inline const CheckId snapshot_leak{{
    .id = "snapshot.leak",
    .section = Section::job,
    .rule = "Warns if a source line has kept at least 256 KiB more in each of five or more steps",
}};

inline const CheckId snapshot_ranks{{
    .id = "snapshot.ranks",
    .section = Section::job,
    .rule = "Warns if only some of the ranks' files ran out of memory, or if one rank needs 10% more than the median "
            "of the others",
}};

inline const CheckId snapshot_peak{{
    .id = "snapshot.peak",
    .section = Section::job,
    .rule = "Fails if the peak is above `--max-peak`; a refused request counts towards the peak. Incomplete if the "
            "history misses what may be the peak.",
}};

}  // namespace gpuinfo::checks
