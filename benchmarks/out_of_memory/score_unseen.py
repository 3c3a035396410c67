"""Scores `gpuinfo run --card` on the jobs in unseen/: score_unseen.py GPUINFO FOLDER [JOB...]. It needs a GPU.

FOLDER gets each job's recording and report. A job counts only if it runs out as it is, and finishes with FIX=1."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

GPUINFO, FOLDER = (Path(word).resolve() for word in sys.argv[1:3])
UNSEEN = Path(__file__).with_name("unseen")
TRUTHS = json.loads((UNSEEN / "truth.json").read_text())


def run(name: str, options: list[str | Path], variables: dict[str, str]) -> "subprocess.CompletedProcess[str]":
    command = [GPUINFO, "run", "--card", TRUTHS[name]["card"], *options, "--", sys.executable, *TRUTHS[name]["arguments"]]
    return subprocess.run(command, cwd=UNSEEN, env=os.environ | variables, capture_output=True, text=True)


def score(name: str) -> bool | None:
    recording, report = FOLDER / f"{name}.gpuinfo", FOLDER / f"{name}.json"
    failed = run(name, ["-q", "--save", recording, "-o", report], {})
    fixed = run(name, ["-q", "-o", os.devnull], {"FIX": "1"})
    gpus = json.loads(report.read_text())["devices"]
    failures = [each["out_of_memory"][-1] for gpu in gpus for each in [*gpu["pools"], gpu] if each["out_of_memory"]]
    if failed.returncode == 0 or fixed.returncode != 0 or not failures:
        print(f"{name} does not count: it exited {failed.returncode}, and {fixed.returncode} with its fix", (failed.stderr + fixed.stderr)[-600:], flush=True)
        return None
    is_right = failures[0]["diagnosis"] in TRUTHS[name]["diagnoses"]
    shown = subprocess.run([GPUINFO, "snapshot", recording], capture_output=True, text=True).stdout
    print(f"{name}: {'right' if is_right else 'WRONG'}. {TRUTHS[name]['cause']}\n{shown}", flush=True)
    return is_right


FOLDER.mkdir(exist_ok=True)
with ThreadPoolExecutor(7) as pool:
    scores = [each for each in pool.map(score, sys.argv[3:] or TRUTHS) if each is not None]
print(f"diagnosis: {sum(scores)} of {len(scores)}")
