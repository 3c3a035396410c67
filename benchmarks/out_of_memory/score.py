"""Scores `gpuinfo snapshot` on jobs with known causes: score.py GPUINFO FOLDER [JOB or MODULE...].

It records each job that FOLDER lacks, which needs a GPU, and reruns each one that ran out with gpuinfo's advice."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import development_jobs  # noqa: F401, since importing registers its jobs
import held_out_jobs  # noqa: F401
from job import JOBS

GPUINFO, FOLDER = sys.argv[1], Path(sys.argv[2])
ROLES = ("parameters_bytes", "gradients_bytes", "optimizer_bytes")


def record(name: str, file: Path, changes: dict[str, Any], variables: dict[str, str]) -> Any:
    command = [sys.executable, str(Path(__file__).resolve().with_name("record.py")), name, str(file), json.dumps(changes)]
    return json.loads(subprocess.run(command, env=os.environ | variables, stdout=subprocess.PIPE, check=True).stdout.splitlines()[-1])


def advice_works(name: str, failure: Any) -> bool:
    """The advice follows from gpuinfo's diagnosis, right or wrong."""
    diagnosis = failure["diagnosis"]
    by_diagnosis: dict[str, dict[str, Any]] = {
        "activations": {"batch_ratio": failure.get("batch_ratio")},
        "outlier_step": {"batch_ratio": failure.get("batch_ratio")},
        "one_request": {"batch_ratio": failure.get("batch_ratio")},
        "model_state": {"limit_bytes": failure.get("advised_bytes")},
        "growing_cache": {"most_steps": failure.get("fitting_step_count")},
        "fragmentation": {},
        "unknown": {},
    }
    changes = by_diagnosis.get(diagnosis, {"mended": diagnosis == JOBS[name].diagnosis})
    variables = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"} if diagnosis == "fragmentation" else {}
    return not record(name, Path(os.devnull), {key: value for key, value in changes.items() if value}, variables)["ran_out"]


def score(name: str) -> dict[str, bool]:
    file, truth_file = FOLDER / f"{name}.pickle.gz", FOLDER / f"{name}.json"
    if not truth_file.exists():
        truth_file.write_text(json.dumps(record(name, file, {}, {})))
    truth = json.loads(truth_file.read_text())
    gpu = json.loads(subprocess.run([GPUINFO, "--json", "snapshot", file], capture_output=True, check=True).stdout)["devices"][0]
    failure = gpu["out_of_memory"][-1] if truth["ran_out"] else None
    found = failure["diagnosis"] if failure else "slow_leak" if gpu.get("growing_site") else "healthy"
    results = {"diagnosis": found == JOBS[name].diagnosis}
    notes = ""
    if failure:
        # A MiB of slack is for roles that are all but empty.
        wrong = [role for role in ROLES if abs(failure["roles"][role] - truth[role]) > 0.05 * truth[role] + (1 << 20)]
        notes = " ".join(f"{role} {failure['roles'][role] >> 20} MiB, not {truth[role] >> 20}" for role in wrong)
        results |= {"roles": not wrong, "advice": advice_works(name, failure)}
    print(f"{name:<32}{JOBS[name].diagnosis:<16}{found:<16}{' '.join(f'{key}:WRONG' for key, right in results.items() if not right)} {notes}", flush=True)
    return results


FOLDER.mkdir(exist_ok=True)
names = [name for name, job in JOBS.items() if len(sys.argv) == 3 or {name, job.function.__module__} & set(sys.argv[3:])]
# Jobs with a limit share the card; the others need it to themselves.
with ThreadPoolExecutor(8) as pool:
    scores = list(pool.map(score, [name for name in names if JOBS[name].limit_gibibytes]))
scores += [score(name) for name in names if not JOBS[name].limit_gibibytes]
for kind in ("diagnosis", "roles", "advice"):
    outcomes = [each[kind] for each in scores if kind in each]
    print(f"{kind}: {sum(outcomes)} of {len(outcomes)}")
