"""Learn a surrogate in PyTorch for pendulums simulated in JAX."""

import os

import jax
import jax.numpy as jnp
import numpy as np
import torch
from torch import nn

if os.environ.get("FIX") == "1":
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"


@jax.jit
def simulate(state: jax.Array) -> jax.Array:
    def tick(_: int, state: jax.Array) -> jax.Array:
        speed = state[:, 1] - 0.01 * jnp.sin(state[:, 0])
        return jnp.stack([state[:, 0] + 0.01 * speed, speed], axis=1)

    return jax.lax.fori_loop(0, 100, tick, state)


before = np.random.default_rng(0).standard_normal((65536, 2), dtype=np.float32)
after = np.array(simulate(before))

layers = [nn.Linear(2, 2048), nn.Tanh()]
for _ in range(10):
    layers += [nn.Linear(2048, 2048), nn.Tanh()]
surrogate = nn.Sequential(*layers, nn.Linear(2048, 2)).cuda()
optimizer = torch.optim.Adam(surrogate.parameters(), lr=1e-4)

for x, y in zip(torch.from_numpy(before).split(16384), torch.from_numpy(after).split(16384), strict=True):
    loss = nn.functional.mse_loss(surrogate(x.cuda()), y.cuda())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print("loss", loss.item())
