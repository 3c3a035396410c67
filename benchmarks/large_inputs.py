"""Writes large inputs from the recorded ones: large_inputs.py snapshot MEGABYTES FILE, or fleet REPORTS FILE."""

import json
import pickle
import sys
from pathlib import Path

DATA = Path(__file__).parent.parent / "tests/data"


def snapshot(megabytes: int, file: Path) -> None:
    """A longer run of the same job: each repeat has events and lists of frames of its own, and shares the frames."""
    source = DATA / "snapshots/transformer.pickle"
    recorded = pickle.loads(source.read_bytes())
    trace = recorded["device_traces"][0]
    step = [event for event in trace if not event["action"].startswith("segment")]
    for _ in range(megabytes * 1_000_000 // source.stat().st_size + 2):
        trace += [{**event, "frames": list(event["frames"])} for event in step]
    with file.open("wb") as output:
        pickle.dump(recorded, output, protocol=4)


def fleet(reports: int, file: Path) -> None:
    """Reports of `check` on eight GPUs, indented as gpuinfo writes them."""
    report = json.loads((DATA / "reports/1/check.json").read_text())
    uuids = [f"GPU-@@@@@@@@-0000-4000-8000-00000000000{gpu}" for gpu in range(8)]
    report["host"] = "node@@@@@@@@"
    report["devices"] = [{**report["devices"][0], "index": gpu, "uuid": uuid} for gpu, uuid in enumerate(uuids)]
    of_gpus = [{**check, "device": gpu, "uuid": uuid} for gpu, uuid in enumerate(uuids) for check in report["checks"] if check["device"] == 0]
    report["checks"] = [check for check in report["checks"] if check["device"] is None] + of_gpus
    text = json.dumps(report, indent=2) + "\n"
    with file.open("w") as output:
        for node in range(reports):
            output.write(text.replace("@@@@@@@@", f"{node:08d}"))


{"snapshot": snapshot, "fleet": fleet}[sys.argv[1]](int(sys.argv[2]), Path(sys.argv[3]))
