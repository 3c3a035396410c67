"""Real jobs with no word of gpuinfo in them: jobs.py NAME. Each prints its result and its library's own counters.

The tests find a line by the remark at its end.
"""

import json
import os
import signal
import sys
import threading
import time

MiB = 1 << 20


def torch_counters():
    import torch

    counters = torch.cuda.memory_stats()
    return {f"peak_{kind}_bytes": counters[f"{kind}_bytes.all.peak"] for kind in ("requested", "allocated", "reserved")}


def train(prepare=lambda model: model, workers=0):
    import torch

    torch.manual_seed(1)
    layers = [layer for _ in range(4) for layer in (torch.nn.Linear(2048, 2048), torch.nn.GELU())]
    model = torch.nn.Sequential(*layers).cuda()
    forward = prepare(model)
    optimizer = torch.optim.AdamW(model.parameters())
    losses = []
    for batch in torch.utils.data.DataLoader(torch.randn(8192, 2048), batch_size=2048, num_workers=workers):
        loss = forward(batch.cuda()).square().mean()
        loss.backward()  # backward
        optimizer.step()  # step
        optimizer.zero_grad()
        losses.append(loss.item())
    return {"result": losses, "counters": torch_counters()}


def plain():
    return train()


def expandable():
    os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"
    return train()


def compiled():
    import torch

    return train(torch.compile)


def graphed():
    import torch

    return train(lambda model: torch.compile(model, mode="reduce-overhead"))


def checkpointed():
    from torch.utils.checkpoint import checkpoint

    return train(lambda model: lambda batch: checkpoint(model, batch, use_reentrant=False))


def workers():
    return train(workers=2)


def profiled():
    import torch

    with torch.profiler.profile(profile_memory=True) as profile:
        printed = train()
    saw_memory = any(each.device_memory_usage > 0 for each in profile.key_averages())
    return printed | {"result": [printed["result"], saw_memory]}


def own_history():
    import torch

    train()
    before = len(torch.cuda.memory._snapshot()["device_traces"][0])
    torch.cuda.memory._record_memory_history(max_entries=100)
    train()
    after = len(torch.cuda.memory._snapshot()["device_traces"][0])
    torch.cuda.memory._record_memory_history(None)
    torch.ones(1000 * MiB + 1, dtype=torch.uint8, device="cuda")
    return {"result": [before, after], "counters": torch_counters()}


def streams():
    import torch

    side = torch.cuda.Stream()
    torch.ones(1, device="cuda")
    for _ in range(4):
        tensor = torch.empty(100 * MiB + 1, dtype=torch.uint8, device="cuda")
        with torch.cuda.stream(side):
            torch.cuda._sleep(500_000_000)
        tensor.record_stream(side)
        del tensor
    torch.cuda.synchronize()
    return {"result": None, "counters": torch_counters()}


def ranks():
    import torch

    torch.distributed.init_process_group("gloo")  # NCCL wants a GPU for each rank
    printed = train(torch.nn.parallel.DistributedDataParallel)
    torch.distributed.destroy_process_group()
    return printed


def spike_and_churn():
    import torch

    kept = torch.empty(1001, dtype=torch.uint8, device="cuda")
    torch.empty(700 * MiB + 3, dtype=torch.uint8, device="cuda")  # spike
    torch.cuda.reset_peak_memory_stats()
    for _ in range(400_000):
        torch.empty(64, device="cuda")
    return {"result": kept.numel()}


def killed():
    spike_and_churn()
    os.kill(os.getpid(), signal.SIGKILL)


def over_its_share():
    import torch

    torch.cuda.set_per_process_memory_fraction(0.01)
    try:
        torch.empty(3000 * MiB, dtype=torch.uint8, device="cuda")  # refused
    except torch.OutOfMemoryError:
        return {"result": "refused"}


def async_backend():
    os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "backend:cudaMallocAsync"
    return {"result": [spike_and_churn()["result"], over_its_share()["result"]]}


def serve(forgets_after):
    import torch

    model = torch.nn.Linear(512, 512).cuda()
    answers = {}
    for request in range(1500):
        with torch.inference_mode():
            answers[request % forgets_after] = model(torch.ones(64, 512, device="cuda"))  # answer
        time.sleep(0.002)
    globals()["answers"] = answers
    return {"result": len(answers)}


def leaking_server():
    return serve(forgets_after=10**9)


def caching_server():
    return serve(forgets_after=700)


def cupy_threads():
    import cupy

    made = []

    def make():
        made.append(cupy.empty(300 * MiB + 1, dtype=cupy.uint8))  # thread

    for work in make, made.clear, make:
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
    time.sleep(1)  # for NVML to see the context at rest
    cupy.get_default_memory_pool().set_limit(1000 * MiB)
    try:
        cupy.empty(900 * MiB, dtype=cupy.uint8)  # over CuPy's limit
    except MemoryError:
        return {"result": int(cupy.arange(10).sum())}


def jax_arrays():
    os.environ["XLA_CLIENT_MEM_FRACTION"] = "0.05"  # the other jobs run beside it
    import jax
    import jax.numpy as jnp
    import numpy

    weights = jax.device_put(numpy.ones(64 * MiB, numpy.float32))  # put
    update = jax.jit(lambda each: each + 1, donate_argnums=0)
    for _ in range(5):
        weights = update(weights)  # update
    large = jnp.zeros(256 * MiB, jnp.float32).block_until_ready()  # large
    del large
    refusals = []
    for work in (
        lambda: jnp.zeros(2000 * MiB, jnp.float32),  # output
        lambda: jax.jit(lambda each: jnp.cumsum(jnp.sort(jnp.tile(each, 24) * jnp.arange(24 * each.size)))[-1])(weights),  # temporaries
    ):
        try:
            work().block_until_ready()
        except Exception as error:
            refusals.append("RESOURCE_EXHAUSTED" in str(error))
    peak = jax.devices()[0].memory_stats()["peak_bytes_in_use"]
    return {"result": [float(weights[0]), refusals], "counters": {"peak_allocated_bytes": peak}}


def sizes():
    """What each library sees of the card, and whether it gets 3 GiB more than it has."""
    import cupy
    import jax
    import pynvml
    import torch

    pynvml.nvmlInit()
    seen = [
        torch.cuda.get_device_properties(0).total_memory,
        torch.cuda.mem_get_info()[1],
        cupy.cuda.Device().mem_info[1],
        pynvml.nvmlDeviceGetMemoryInfo(pynvml.nvmlDeviceGetHandleByIndex(0)).total,
    ]
    messages = []
    for allocate in lambda size: torch.empty(size, dtype=torch.uint8, device="cuda"), lambda size: cupy.empty(size, "uint8"), lambda size: jax.numpy.zeros(size // 4).block_until_ready():
        try:
            allocate(3800 * MiB)
        except Exception as error:
            messages.append(str(error))
    return {"result": {"sizes": seen, "jax_limit": jax.devices()[0].memory_stats()["bytes_limit"], "messages": messages}}


def with_ballast(job):
    import torch

    ballast = [torch.ones(500 * MiB, dtype=torch.uint8, device="cuda") for _ in range(4)]
    printed = job()
    return printed | {"result": [printed["result"], [int(each[-1]) for each in ballast]]}


def heavy():
    return with_ballast(train)


def heavy_expandable():
    os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"
    return heavy()


def heavy_async():
    os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "backend:cudaMallocAsync"
    return heavy()


def heavy_graph():
    def replay():
        import torch

        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            twos = torch.ones(100 * MiB, dtype=torch.uint8, device="cuda") * 2
        graph.replay()
        return {"result": int(twos[-1])}

    return with_ballast(replay)


def heavy_cupy():
    import cupy

    return {"result": [int(each[-1]) for each in [cupy.full(500 * MiB, number, "uint8") for number in range(5)]]}


def heavy_jax():
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # the other jobs run beside it
    import jax.numpy as jnp

    return {"result": [int(each[-1]) for each in [jnp.full(500 * MiB, number, "uint8") for number in range(5)]]}


def numba_array():
    from numba import cuda

    array = cuda.device_array(200 * MiB, dtype="uint8")  # numba
    return {"result": array.size}


if __name__ == "__main__":
    output = json.dumps(globals()[sys.argv[1]]())
    if os.environ.get("RANK", "0") == "0":
        print(output)
