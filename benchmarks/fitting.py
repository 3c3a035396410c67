"""The section on `needed_bytes` and `fit`. Both are judged against a real limit: this process holds the rest of the card."""

import contextlib
import ctypes
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from measuring import GPUINFO, HERE, show

CARD_BYTES = 6 << 30
SIZES = {"cnn": 64, "transformer": 48, "attention": 2048, "ranks": 32, "jax_mlp": 96}  # at which the need is judged


def command_for(name: str, size: int | str) -> list[str]:
    launcher = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    return [sys.executable, *(launcher if name == "ranks" else []), str(HERE / "sized_jobs.py"), name, str(size)]


def report_of(*arguments: str) -> Any:
    with tempfile.NamedTemporaryFile(suffix=".json") as file:
        subprocess.run([GPUINFO, "-q", "-o", file.name, *arguments], stdin=subprocess.DEVNULL)
        with open(file.name) as saved:
            return json.load(saved)


def need_of(name: str) -> Any:
    card = ["--card", str(2 * CARD_BYTES)] if name == "jax_mlp" else []  # or it would take most of the GPU
    return report_of("run", *card, "--", *command_for(name, SIZES[name]))["devices"][0]


def fit_of(name: str) -> Any:
    return report_of("fit", "--card", str(CARD_BYTES), "--", *command_for(name, "{}"))["fit"]


class Holder:
    def __init__(self) -> None:
        self.cuda = ctypes.CDLL("libcuda.so.1")
        context = ctypes.c_void_p()
        if self.cuda.cuInit(0) or self.cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) or self.cuda.cuCtxSetCurrent(context):
            raise RuntimeError("no context")

    def free_and_total_bytes(self) -> tuple[int, int]:
        free, total = ctypes.c_size_t(), ctypes.c_size_t()
        self.cuda.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total))
        return free.value, total.value

    @contextlib.contextmanager
    def leaving(self, free_bytes: int) -> Iterator[None]:
        address = ctypes.c_uint64()
        held_bytes = (self.free_and_total_bytes()[0] - free_bytes) >> 21 << 21
        if self.cuda.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(held_bytes)):
            raise RuntimeError("the rest of the card could not be taken")
        yield
        self.cuda.cuMemFree_v2(address)


@dataclass
class Claim:
    text: str
    name: str
    size: int
    free_bytes: int
    should_pass: bool

    def start(self, total_bytes: int) -> "subprocess.Popen[str]":
        # JAX takes its share of the card's size, which no neighbour can change.
        environment = os.environ | {"XLA_CLIENT_MEM_FRACTION": str(0.75 * self.free_bytes / total_bytes)}
        return subprocess.Popen(command_for(self.name, self.size), stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=environment)


def claims_about(name: str, gpu: Any, fit: Any) -> list[Claim]:
    need, largest = gpu["needed_bytes"], fit["largest"]
    print(f"{name}: {SIZES[name]} needs {need >> 20} MiB ({gpu['needed_basis']}), and held {gpu['ledger']['total_bytes'] >> 20} MiB")
    print("  trials:", ", ".join(f"{each['value']} ({each['needed_bytes'] >> 20} MiB)" if each["fits"] else f"{each['value']} (no)" for each in fit["trials"]))
    show("  how many", len(fit["trials"]), most=6)
    claims = [Claim("passes with its need free", name, SIZES[name], need, True), Claim("runs out with 95% of it", name, SIZES[name], need * 95 // 100, False)]
    if largest is None:
        show("  fit has an answer", 0, least=1)
        return claims
    more = math.ceil(1.05 * largest)
    return claims + [Claim(f"{largest} fits", name, largest, CARD_BYTES, True), Claim(f"{more} runs out", name, more, CARD_BYTES, False)]


def fitting() -> None:
    with ThreadPoolExecutor(2 * len(SIZES)) as threads:
        results = {name: (threads.submit(need_of, name), threads.submit(fit_of, name)) for name in SIZES}
    claims = [claim for name, (gpu, fit) in results.items() for claim in claims_about(name, gpu.result(), fit.result())]
    holder = Holder()
    jobs = [claim.start(holder.free_and_total_bytes()[1]) for claim in claims]
    for claim, job in zip(claims, jobs):
        with holder.leaving(claim.free_bytes):
            errors = job.communicate("")[1].lower()
        time.sleep(0.1)  # for the driver to take the job's memory back
        ran_out = job.returncode != 0 and any(words in errors for words in ("out of memory", "alloc_failed", "resource_exhausted"))
        show(f"{claim.name}: {claim.text}", job.returncode == 0 if claim.should_pass else ran_out, least=1)
