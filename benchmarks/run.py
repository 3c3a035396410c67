"""Measures gpuinfo against its targets: run.py BUILD_FOLDER [SECTION...]. It exits 1 if one is missed or could not be measured."""

import csv
import gzip
import importlib.util
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from crashing import crashes, false_alarms, guard_cost, sanitizer_findings
from fitting import fitting
from measuring import GPUINFO, HERE, Command, for_card, gpuinfo, median_seconds, missed, python, run, show
from watching import long_runs, watched_programs, watched_steps, watching_costs


def inspection() -> None:
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv"]
    info, smi, memstat, smi_query = median_seconds([[GPUINFO], ["nvidia-smi"], [GPUINFO, "memstat"], query], 61)
    show("nvidia-smi, ms", 1e3 * smi)
    show("info, ms", 1e3 * info, most=round(1e3 * smi / 3, 1))
    show("memstat, ms, against nvidia-smi's query", 1e3 * memstat, most=round(1e3 * smi_query, 1))
    doctor, passive, quick = median_seconds([[GPUINFO, "doctor"], [GPUINFO, "check", "--level", "passive"], [GPUINFO, "check"]], 3)
    show("doctor, s", doctor, most=1)
    show("check --level passive, ms", 1e3 * passive, most=60)
    show("check, s", quick, most=for_card(4, None))


def memtest() -> None:
    copy = float(python("baselines.py", "copy").output)
    context = python("baselines.py", "context").mebibytes - run([sys.executable, "-c", "import ctypes, random, statistics"]).mebibytes
    middle = sorted((gpuinfo("memtest") for _ in range(5)), key=lambda each: each.seconds)[2]
    test = middle.gpu()["memtest"]
    show("the driver's copy, GB/s", copy / 1e9)
    show("memtest, GB/s", test["bytes_per_second"] / 1e9)
    show("memtest over the driver's copy", test["bytes_per_second"] / copy, least=for_card(0.97, 0.95))
    show("memtest, share of free memory", test["free_coverage_ratio"], least=0.99)
    show("memtest, whole process, s", middle.seconds, most=for_card(2, None))
    show("memtest, host MiB beyond a bare context", middle.mebibytes - context, most=300)


def levels() -> None:
    copy = float(python("baselines.py", "copy").output)
    standard = gpuinfo("memtest --level standard")
    show("memtest --level standard, s", standard.seconds)
    show("memtest --level standard, sweeps", standard.gpu()["memtest"]["sweeps"])
    for test in standard.gpu()["memtest"]["tests"]:
        if rate := test["bytes_per_second"]:
            streams = test["name"] != "modulo-20"  # it writes parts of sectors on purpose
            show(f"  {test['name']}, GB/s", rate / 1e9, least=round(0.9 * copy / 1e9) if streams else None)


def bytes_read_from_dram(kernels: str, memtest_options: str, skipped: int, count: int) -> list[float]:
    """Returns ncu's figure for each launch. ncu must not flush the caches, or every read would come from DRAM."""
    with tempfile.NamedTemporaryFile("r") as log:
        run(["ncu", "--clock-control", "none", "--cache-control", "none", "--target-processes", "all", "--metrics", "dram__bytes_read.sum",
             "-k", f"regex:{kernels}", "-s", str(skipped), "-c", str(count), "--csv", "--print-units", "base", "--log-file", log.name,
             GPUINFO, "memtest", *memtest_options.split()])
        rows = csv.DictReader(line for line in log if line.startswith('"'))
        return [float(row["Metric Value"].replace(",", "")) for row in rows]


def caches() -> None:
    """The L2 test must read from L2 alone. A sweep must read from DRAM alone, even where all its memory fits in L2."""
    show("the l2 test, most that a launch reads from DRAM, KiB", max(bytes_read_from_dram("test_l2", "--size 1GiB --tests l2", 0, 21)) / 1024, most=100)
    sweeps = bytes_read_from_dram("invert|verify", "--size 16MiB --tests march", 2, 5)  # the first two launches look for canaries
    show("a sweep of 16 MiB, least share that it reads from DRAM", min(sweeps) / (16 << 20), least=0.999)


def torch_seconds_per_pair() -> float | None:
    torch = importlib.util.find_spec("torch")
    if torch is None or torch.origin is None:
        return None
    home, cuda = Path(torch.origin).parent, os.environ.get("CUDA_HOME", "/usr/local/cuda")
    with tempfile.TemporaryDirectory() as folder:
        run(["c++", "-O2", "-std=c++20", "-w", HERE / "torch_allocator.cpp", f"-I{home}/include", f"-I{cuda}/include", f"-L{home}/lib", f"-Wl,-rpath,{home}/lib",
             "-Wl,--allow-shlib-undefined", "-lc10", "-lc10_cuda", "-o", f"{folder}/timer"])
        return float(run([f"{folder}/timer"]).output)


def allocation() -> None:
    def nanoseconds(buffers: int) -> dict[str, float]:
        runs = [gpuinfo(f"alloc-test --buffers {buffers}").gpu()["allocators"] for _ in range(3)]
        return {same[0]["name"]: 1e9 * statistics.median(each["seconds_per_pair"] for each in same) for same in zip(*runs)}

    usual = nanoseconds(10_000)
    for name, value in usual.items():
        show(f"{name}, ns for a pair among 10,000", value)
    show("cuMemAllocAsync over the pool", usual["driver_async"] / usual["pool"], least=8)
    if seconds := torch_seconds_per_pair():
        show("PyTorch, ns for a pair among 10,000", 1e9 * seconds)
        show("PyTorch over the pool", 1e9 * seconds / usual["pool"], least=10)
    show("the pool among 100,000 over 10,000", nanoseconds(100_000)["pool"] / usual["pool"], most=2)
    for trace, most in {"transformer": 1.05, "resnet": 1.05, "streams": 1.10}.items():
        for each in gpuinfo(f"alloc-test --trace {HERE.parent}/tests/data/snapshots/{trace}.pickle").gpu()["allocators"]:
            show(f"{trace}: {each['name']} reserves over requested", each["peak_reserved_bytes"] / each["peak_requested_bytes"], most=most if each["name"] == "pool" else None)


def repeats() -> None:
    def twenty_times(setting: str, most_seconds: float | None) -> None:
        for command in ("alloc-test", "stream-test"):
            runs = [gpuinfo(command, must_pass=False) for _ in range(20)]
            show(f"{command} {setting}, passes of 20", sum(json.loads(each.output)["status"] == "pass" for each in runs), least=20)
            show(f"{command} {setting}, slowest, s", max(each.seconds for each in runs), most=most_seconds)
            for verdict in {json.loads(each.output)["verdict"] for each in runs if '"status": "pass",\n  "verdict"' not in each.output}:
                print(" ", verdict)

    twenty_times("alone", 3)
    with subprocess.Popen([GPUINFO, "memtest", "-q", "--size", "10GiB", "--duration", "10m"], stdout=subprocess.DEVNULL) as neighbour:
        try:
            time.sleep(1)
            twenty_times("beside a busy process", None)
        finally:
            neighbour.terminate()


def neighbour() -> None:
    """A job grows into the free memory while each load runs, and must never be refused."""
    with subprocess.Popen([sys.executable, HERE / "growing_job.py", "25"], stdout=subprocess.PIPE, text=True) as job:
        assert job.stdout is not None
        job.stdout.readline()
        for command in ("check", "check", "check", "memtest", "bench", "alloc-test", "stream-test"):
            report = json.loads(gpuinfo(command, must_pass=False).output)
            print(f"  {command}: {report['verdict']}")
            show(f"{command} beside the job, faults found", report["status"] == "fail", most=0)
        show("the job outlasted the loads", job.poll() is None, least=1)
        tries, failures = map(int, job.stdout.read().split())
    show(f"the job's refused allocations, of {tries}", failures, most=0)


def bench() -> None:
    runs = [gpuinfo("bench") for _ in range(5)]
    figures = [{each["name"]: each.get("bytes_per_second") or each.get("flops") or each["seconds"] for each in one.gpu()["benchmarks"]} for one in runs]
    middle = {name: statistics.median(one[name] for one in figures) for name in figures[0]}
    targets = {"memory.read": (3180, 4600), "memory.write": (3280, 4690), "memory.copy": (3000, 4180), "memory.triad": (3050, 4380)}
    for name, value in middle.items():
        unit, scale = ("ns", 1e9) if name.startswith("latency") else ("10^12 operations a second", 1e-12) if name.startswith("compute") else ("GB/s", 1e-9)
        show(f"{name}, {unit}", value * scale, least=for_card(*targets[name]) if name in targets else None)
    show("memory figures, widest spread over 5 runs", max(max(one[name] for one in figures) / min(one[name] for one in figures) - 1 for name in targets), most=0.01)
    show("bench, slowest, s", max(each.seconds for each in runs), most=4)


def burn() -> None:
    cublas = float(python("baselines.py", "cublas").output)
    burned = gpuinfo("burn --duration 20s").gpu()["burn"]
    show("cuBLAS bf16, sustained, TFLOP/s", cublas / 1e12)
    for unit in burned["units"]:
        show(f"  {unit['name']}, 10^12 operations a second", unit["flops"] / 1e12)
    show("verified bf16 over cuBLAS", burned["flops"] / cublas, least=for_card(1.15, None))
    show("98% of the power limit after, s", burned["time_to_limit_seconds"] or float("inf"), most=2)
    show("sustained power over the limit", burned["sustained_watts"] / burned["power_limit_watts"], least=0.98)
    show("with traffic, TFLOP/s", burned["with_traffic"]["flops"] / 1e12, least=for_card(600, None))
    show("  and GB/s, verified", burned["with_traffic"]["traffic_bytes_per_second"] / 1e9, least=for_card(2500, None))
    only_launch: Command = [GPUINFO, "check", "--skip", "memtest,stream,bench"]
    without, verifying = median_seconds([[*only_launch, "--skip", "burn"], only_launch], 3)
    show("what verifying every unit adds to check, s", verifying - without, most=0.5)
    show("memtest's registers and l2, s", gpuinfo("memtest --size 1GiB --tests registers,l2").gpu()["memtest"]["seconds"], most=0.1)


def transfers() -> None:
    """A shared host's PCIe rate drifts by several percent, so each run is set against the loop that follows it."""
    names = ("host_to_device.pinned", "device_to_host.pinned")
    rounds = []
    for _ in range(15):
        ours = [each["bytes_per_second"] for each in gpuinfo("bench " + " ".join(names)).gpu()["benchmarks"]]
        rounds.append([own / float(plain) for own, plain in zip(ours, python("baselines.py", "transfers").output.split())])
    for name, ratios in zip(names, zip(*rounds)):
        show(f"{name} over a plain loop ({min(ratios):.2f} to {max(ratios):.2f})", statistics.median(ratios), least=0.98)


def slow_driver() -> None:
    """On the stand-in, so this shows only how the waits overlap."""
    simulated: Command = [GPUINFO.with_name("gpuinfo-simulate"), "slow-driver", GPUINFO]
    one, eight = median_seconds([[*simulated, "-d", "0"], simulated], 5)
    show("info, 8 simulated slow GPUs over 1", eight / one, most=1.5)


def peers() -> None:
    """On the stand-in, where a context takes as long as on an H100, and the buffers are small since a CPU copies them."""
    card = {"count": 8, "nvlinks": 18, "active_nvlinks": 18, "fabric_state": 3, "features": ["virtual_memory", "memory_pools", "peer_access"], "offered_bytes": 16 << 20}
    with tempfile.NamedTemporaryFile("w") as scenario:
        json.dump({"gpus": [card], "faults": [{"call": "cuDevicePrimaryCtxRetain", "delay_milliseconds": 350}]}, scenario)
        scenario.flush()
        check: Command = [GPUINFO.with_name("gpuinfo-simulate"), scenario.name, GPUINFO, "check"]
        without, with_peers = median_seconds([[*check, "--skip", "bench.peer"], check], 5)
    show("what the peer copies add to check on 8 simulated GPUs, s", with_peers - without, most=1.2)


def files() -> None:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "input"
        for megabytes in (100, 1000):
            python("large_inputs.py", "snapshot", str(megabytes), file)
            ours = gpuinfo(f"snapshot {file}")
            theirs = run([sys.executable, "-c", "import os, pickle, sys; kept = pickle.load(open(sys.argv[1], 'rb')); os._exit(0)", file])
            show(f"snapshot of {file.stat().st_size / 1e6:.0f} MB, s, against pickle.load", ours.seconds, most=round(theirs.seconds, 2))
            show("  the same, MiB", ours.mebibytes, most=round(theirs.mebibytes))
        for reports in (1000, 10_000):
            python("large_inputs.py", "fleet", str(reports), file)
            fleet = gpuinfo(f"compare {file}")
            show(f"compare of {reports} reports ({file.stat().st_size / 1e6:.0f} MB), s", fleet.seconds, most=10)
            show("  the same, MiB", fleet.mebibytes, most=500)


def costly_files() -> None:
    """A kernel log that is all Xids, and small compressed files that describe huge ones. It needs no GPU."""
    log = "check --level passive --kernel-log"
    xid = b"[ 1.000000] NVRM: Xid (PCI:0000:18:00): 13, x\n"
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "input"

        def measure(name: str, command: str) -> None:
            result = run([f"{GPUINFO}-simulate", "healthy", GPUINFO, *command.split(), file, "--json"], must_pass=False)
            show(f"{name} ({file.stat().st_size / 1e3:.0f} KB), exit {result.code}, s", result.seconds, most=5)
            show("  the same, MiB", result.mebibytes, most=190 if command == log else 400)

        with file.open("wb") as lines:
            lines.writelines(xid for _ in range(20_000_000 // len(xid)))
        measure("a kernel log of Xids", log)
        for name, command, start, repeated, megabytes in (
            ("a log of line feeds", log, xid, b"\n", 100),
            ("a log that repeats a line", log, xid, b"Mar 03 10:00:00 n kernel: x\n", 100),
            ("a recording of empty GPUs", "snapshot", b"gpuinfo recording 1\n\x0a\x00\x7a\x00", b"\x12\x00", 2),
            ("a JAX profile of empty samples", "snapshot", b"\x0a\x02\x08\x01", b"\x12\x00", 30),
            ("a pickle of empty lists", "snapshot", b"\x80\x04]", b"]a", 200),
            ("an RMM log that repeats a line", "snapshot", b"Action,Pointer,Size\n", b"allocate,0x10,1\n", 200),
        ):
            file.write_bytes(gzip.compress(start) + gzip.compress(repeated * (1_000_000 // len(repeated))) * megabytes)
            measure(name, command)


def pages() -> None:
    """Opening a page needs chromium, chromedriver and selenium, and is left out without them."""
    with tempfile.TemporaryDirectory() as folder:
        file, page = Path(folder) / "input", Path(folder) / "page.html"
        for command, kind, size in (("snapshot", "snapshot", "1000"), ("compare", "fleet", "1000")):
            python("large_inputs.py", kind, size, file)
            table_seconds, page_seconds = median_seconds([[GPUINFO, command, file], [GPUINFO, command, file, "-o", page]], 3)
            show(f"{command} of {file.stat().st_size / 1e6:.0f} MB as a table, s", table_seconds)
            show("  as a page, over that", page_seconds / table_seconds, most=1.5)
            show("  the page, MB", page.stat().st_size / 1e6, most=5)
            if shutil.which("chromedriver"):
                show("  opened and drawn in Chromium, s", float(run(["/usr/bin/python3", "-B", HERE.parent / "tests/support/browser.py", page]).output), most=1)


SECTIONS: dict[str, Callable[[], None]] = {each.__name__: each for each in (inspection, memtest, levels, caches, allocation, repeats, neighbour, bench, burn, transfers, slow_driver, peers, files, costly_files, pages, watched_programs, watching_costs, watched_steps, long_runs, fitting, crashes, false_alarms, guard_cost, sanitizer_findings)}
for section in sys.argv[2:] or SECTIONS:
    print(f"# {section}", flush=True)
    try:
        SECTIONS[section]()
    except (OSError, RuntimeError) as error:  # a tool such as ncu is absent or failed, which the other sections may not need
        print(f"NOT MEASURED: {error}", flush=True)
        missed.append(section)
sys.exit(1 if missed else 0)
