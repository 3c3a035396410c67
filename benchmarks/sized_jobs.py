"""Jobs of any size for fitting.py, with no word of gpuinfo in them: sized_jobs.py NAME SIZE.

Each waits for the end of its input before it touches the GPU, so that many can do their imports at once.
"""

# mypy: disable-error-code="import, misc"

import sys
from collections.abc import Callable
from typing import Any


def train(make_model: Callable[[], Any], loss_of: Callable[[Any], Any]) -> None:
    import torch

    torch.set_num_threads(1)
    torch.optim.AdamW([torch.zeros(1)])  # it imports much
    sys.stdin.read()
    model = make_model()
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(4):
        loss_of(model).backward()
        optimizer.step()
        optimizer.zero_grad()
    torch.cuda.synchronize()


def encoder(width: int, depth: int) -> Any:
    import torch

    layer = torch.nn.TransformerEncoderLayer(width, 8, 4 * width, batch_first=True, device="cuda")
    return torch.nn.TransformerEncoder(layer, depth)


def cnn(batch: int) -> None:
    import torch
    import torchvision

    model = torchvision.models.resnet50()
    train(model.cuda, lambda model: model(torch.randn(batch, 3, 160, 160, device="cuda")).square().mean())


def transformer(batch: int) -> None:
    import torch

    train(lambda: encoder(768, 8), lambda model: model(torch.randn(batch, 128, 768, device="cuda")).square().mean())


def attention(length: int) -> None:
    import torch

    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        train(lambda: encoder(256, 4), lambda model: model(torch.randn(1, length, 256, device="cuda")).square().mean())


def ranks(batch: int) -> None:
    import torch

    torch.distributed.init_process_group("gloo")  # NCCL wants a GPU for each rank
    train(lambda: torch.nn.parallel.DistributedDataParallel(encoder(512, 4)), lambda model: model(torch.randn(batch, 128, 512, device="cuda")).square().mean())
    torch.distributed.destroy_process_group()


def jax_mlp(batch: int) -> None:
    import jax
    import jax.numpy as jnp

    def loss_of(weights: Any, x: Any) -> Any:
        for each in weights:
            x = jnp.tanh(x @ each)
        return (x**2).mean()

    @jax.jit
    def step(weights: Any, x: Any) -> Any:
        return jax.tree.map(lambda each, gradient: each - gradient, weights, jax.grad(loss_of)(weights, x))

    sys.stdin.read()
    weights = [jnp.ones((1024, 1024)) for _ in range(16)]
    for _ in range(3):
        weights = jax.block_until_ready(step(weights, jnp.ones((batch, 256, 1024))))


if __name__ == "__main__":
    globals()[sys.argv[1]](int(sys.argv[2]))
