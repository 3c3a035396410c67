"""Right jobs of different kinds, in which `run` and --guard must find nothing: healthy_jobs.py NAME."""

# mypy: disable-error-code="import"

import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import nn


def train(model: Any, make_input: Callable[[int], Any], steps: int = 4) -> None:
    optimizer = torch.optim.AdamW(model.parameters())
    for step in range(steps):
        with torch.autocast("cuda", dtype=torch.bfloat16):
            loss = model(make_input(step)).float().square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    assert loss.isfinite()


def small_network() -> Any:
    return nn.Sequential(nn.Linear(100, 333), nn.GELU(), nn.LayerNorm(333), nn.Linear(333, 7)).cuda()


def convolutions() -> None:
    torch.backends.cudnn.benchmark = True
    model = nn.Sequential(nn.Conv2d(3, 30, 7, 2), nn.BatchNorm2d(30), nn.ReLU(), nn.MaxPool2d(3), nn.Conv2d(30, 66, 3, groups=3))
    train(model.cuda().to(memory_format=torch.channels_last), lambda _: torch.randn(5, 3, 97, 97, device="cuda"))


def attention() -> None:
    model = nn.TransformerEncoder(nn.TransformerEncoderLayer(256, 4, 512, batch_first=True), 2).cuda()
    train(model, lambda step: torch.randn(3, 37 + 50 * step, 256, device="cuda"))


def recurrence() -> None:
    nn.LSTM(33, 65, 2, bidirectional=True).cuda()(torch.randn(17, 5, 33, device="cuda"))[0].sum().backward()


def generation() -> None:
    import transformers

    shape = transformers.LlamaConfig(hidden_size=256, num_hidden_layers=2, num_attention_heads=4, intermediate_size=512, vocab_size=1001)
    prompt = torch.ones(3, 9, dtype=torch.long, device="cuda")
    transformers.LlamaForCausalLM(shape).cuda().generate(prompt, attention_mask=prompt, min_new_tokens=20, max_new_tokens=20, do_sample=True, pad_token_id=0)


def numerics() -> None:
    x = torch.randn(301, 301, device="cuda")
    results = [torch.fft.rfft2(x).abs(), torch.linalg.svdvals(x), torch.linalg.inv(x), x.sort().values, x.topk(5).values, x.unique(), x.relu().to_sparse_csr() @ x]
    assert all(each.isfinite().all() for each in results)


def compiled() -> None:
    train(torch.compile(small_network()), lambda _: torch.randn(61, 100, device="cuda"))


def compiled_into_graphs() -> None:
    train(torch.compile(small_network(), mode="reduce-overhead"), lambda _: torch.randn(61, 100, device="cuda"), 6)


def graphs_in_one_pool() -> None:
    model, pool, graphs = small_network().requires_grad_(False), torch.cuda.graph_pool_handle(), []
    for batch in (8, 4, 1):
        x, graph = torch.zeros(batch, 100, device="cuda"), torch.cuda.CUDAGraph()
        model(x)
        with torch.cuda.graph(graph, pool=pool):
            graphs.append((graph, x, model(x)))
    for graph, x, y in graphs * 3:
        x.normal_()
        graph.replay()
        assert torch.allclose(y, model(x), atol=1e-4)


def streams() -> None:
    model, side = small_network(), torch.cuda.Stream()

    def prefetch(_: int) -> Any:
        with torch.cuda.stream(side):
            x = torch.randn(999, 100).pin_memory().cuda(non_blocking=True) * 2
        torch.cuda.current_stream().wait_stream(side)
        x.record_stream(torch.cuda.current_stream())
        return x

    train(model, prefetch, 20)


def collectives() -> None:
    torch.distributed.init_process_group("nccl", store=torch.distributed.HashStore(), rank=0, world_size=1)
    train(nn.parallel.DistributedDataParallel(small_network()), lambda _: torch.randn(61, 100, device="cuda"))
    torch.distributed.destroy_process_group()


def arrays_of_cupy() -> None:
    import cupy

    x = cupy.random.rand(501, 333)
    assert cupy.isfinite(cupy.sort(cupy.fft.fft(x @ x.T).real[::3]).cumsum()).all()


if __name__ == "__main__":
    globals()[sys.argv[1]]()
