"""The sections on `gpuinfo run`. Each job prints one line of JSON: its `result`, and what it knows of its own memory."""

import functools
import json
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from measuring import GPUINFO, HERE, Command, median_seconds, run, show

FOLDER = tempfile.TemporaryDirectory()
FRAMEWORKS: Command = [sys.executable, HERE / "watched_frameworks.py"]


@functools.cache
def cuda_job(*options: str) -> Path:
    program = Path(tempfile.mkdtemp(dir=FOLDER.name)) / "job"
    run(["nvcc", "-g", "-arch=native", HERE / "watched_job.cu", "-lcuda", "-o", program, *options])
    return program


def alone(command: Command) -> Any:
    return json.loads(run(command).output.splitlines()[-1])


def watched(command: Command, *options: str) -> tuple[Any, Any]:
    """What the job printed, and the report."""
    with tempfile.NamedTemporaryFile(suffix=".json") as file:
        printed = alone([GPUINFO, "run", "-q", "-o", file.name, *options, "--", *command])
        return printed, json.loads(Path(file.name).read_text())


def judge(name: str, printed_alone: Any, printed: Any, report: Any) -> None:
    gpu = report["devices"][0]
    checks = {check["id"]: check for check in report["checks"]}
    print(f"{name}: {gpu['sites'][0]['site']}; {gpu['ledger']}")
    show("  its result is unchanged", printed["result"] == printed_alone["result"], least=1)
    show("  gaps in the driver's or PyTorch's view", len(checks.keys() & {"run.driver_view", "run.pytorch_view"}), most=0)
    for key, expected in printed.get("expected", {}).items():
        found = gpu
        for part in key.split("."):
            found = found[int(part)] if isinstance(found, list) else found[part]
        show(f"  {key} is {expected}: {found}", found == expected, least=1)
    if check := printed.get("check"):
        show(f"  {check} warns", check in checks, least=1)


def watched_programs() -> None:
    with ThreadPoolExecutor() as pool:
        builds = {name: pool.submit(cuda_job, option) for name, option in
                  {"static runtime": "-cudart=static", "shared runtime": "-cudart=shared", "per-thread streams": "--default-stream=per-thread"}.items()}
        jobs: dict[str, Command] = {name: [*FRAMEWORKS, name] for name in
                                    ("compiled", "plain", "expandable", "checkpointed", "workers", "profiled", "own_history", "jax_arrays", "cupy_arrays")}
        jobs["torchrun"] = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2", FRAMEWORKS[1], "ranks"]
        for name, build in builds.items():
            jobs[name] = [build.result(), "runtime"]
        jobs["driver API"] = [builds["static runtime"].result(), "driver"]
        runs = {name: (pool.submit(alone, job), pool.submit(watched, job)) for name, job in jobs.items()}
        for name, (without, under_run) in runs.items():
            try:
                judge(name, without.result(), *under_run.result())
            except (RuntimeError, LookupError, TypeError) as error:
                show(f"{name} ran, and has a report ({error!r:.300})", 0, least=1)


def watching_costs() -> None:
    without, under_run = median_seconds([["true"], [GPUINFO, "run", "-q", "-o", "/dev/null", "--", "true"]], 11)
    show("run adds to a job that ends at once, ms", 1e3 * (under_run - without), most=50)

    def added_seconds(mode: str) -> float:
        job: Command = [cuda_job(), mode, "200000"]
        return float(statistics.median(watched(job)[0]["seconds"] - alone(job)["seconds"] for _ in range(3)))

    show("the driver's view, us an event, 40 frames deep", 1e6 * added_seconds("events"), most=5)
    show("the same for a kernel launch, which it does not touch", 1e6 * added_seconds("launches"))
    printed, report = watched([cuda_job(), "events", "10000000"])
    show("the report of 10 million events, s after the job's end", time.time() - printed["ended"], most=10)
    show("  gaps in it", sum(check["id"] == "run.driver_view" for check in report["checks"]), most=0)


def watched_steps() -> None:
    """Times a training step alone, under `run`, and with --no-pytorch. They take turns, since a shared host's speed drifts."""
    steps = [*FRAMEWORKS, "step_times"]
    plain, with_history, without_history = zip(*((alone(steps), watched(steps)[0], watched(steps, "--no-pytorch")[0]) for _ in range(3)))
    for bound in ("gpu", "cpu"):
        seconds = sorted(each[bound] for each in plain)
        usual = statistics.median(seconds)
        show(f"a step that the {bound.upper()} limits ({1e3 * seconds[0]:.1f} to {1e3 * seconds[-1]:.1f}), ms", 1e3 * usual)
        for name, runs, most in (("under run", with_history, 1.01), ("with --no-pytorch", without_history, None)):
            ratios = sorted(each[bound] / usual for each in runs)
            show(f"  {name}, over that ({ratios[0]:.2f} to {ratios[-1]:.2f})", statistics.median(ratios), most=most if bound == "gpu" else None)
