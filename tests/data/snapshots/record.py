"""Records the snapshots here that no ordinary training run gives: record.py NAME FOLDER, on a GPU with PyTorch."""

import json
import pickle
import sys
from pathlib import Path

import torch

MIB = 1 << 20


def block(mebibytes):
    return torch.empty(mebibytes * MIB, dtype=torch.uint8, device="cuda")


def until_out_of_memory(mebibytes):
    kept = []
    try:
        while True:
            kept.append(block(mebibytes))
    except torch.OutOfMemoryError:
        return kept


def whole_device():
    torch.cuda.memory._record_memory_history()
    return until_out_of_memory(1024)


def wrapped():
    torch.cuda.memory._record_memory_history(max_entries=50)
    return [block(size) for size in range(1, 200) if block(size * 2) is not None and size % 7 == 0]


def no_history():
    return [block(size) for size in (1, 3, 30)]


def graph_pool():
    torch.cuda.memory._record_memory_history()
    source = torch.ones(4 * MIB, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = (source * 2).sin() + source
    graph.replay()
    return graph, source, result


def pending_free():
    torch.cuda.memory._record_memory_history(stacks="python")
    kept, shared = block(12), block(40)
    shared.record_stream(torch.cuda.Stream())
    del shared
    return kept


def unmapped():
    torch.cuda.memory._set_allocator_settings("expandable_segments:True")
    torch.cuda.memory._record_memory_history(stacks="python")
    kept = [block(64) for _ in range(8)][::2]
    torch.cuda.empty_cache()
    return kept, block(100)


def without_folders(value):
    """Keeps the recording machine's paths out of the file."""
    if isinstance(value, dict) and "filename" in value:
        value["filename"] = value["filename"].split("-packages/")[-1].removeprefix(str(Path(__file__).parent.resolve()) + "/")
        value["filename"] = Path(value["filename"]).name if value["filename"].startswith("/") else value["filename"]
    elif isinstance(value, (dict, list)):
        for item in value.values() if isinstance(value, dict) else value:
            without_folders(item)
    return value


name, folder = sys.argv[1], Path(sys.argv[2])
alive = globals()[name.replace("-", "_")]()
protocol = {"no-history": 2, "wrapped": 3, "graph-pool": 5}.get(name, 4)
(folder / f"{name}.pickle").write_bytes(pickle.dumps(without_folders(torch.cuda.memory._snapshot()), protocol))
counters = {key: value for key, value in torch.cuda.memory_stats().items() if key.endswith(("bytes.all.current", "bytes.all.peak", "num_ooms"))}
(folder / f"{name}.json").write_text(json.dumps({"torch": torch.__version__, **counters}, indent=1) + "\n")
