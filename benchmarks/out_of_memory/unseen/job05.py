"""Fit a neural ODE to the end points of trajectories."""

import os

import jax
import jax.numpy as jnp

FIX = os.environ.get("FIX") == "1"
BATCH, STATE, HIDDEN, STEPS = 1024, 32, 2048, 1200


def loss_fn(params: dict, start: jax.Array, target: jax.Array) -> jax.Array:
    def euler(state: jax.Array, _: None) -> tuple[jax.Array, None]:
        velocity = jnp.tanh(state @ params["w1"]) @ params["w2"]
        return state + velocity / STEPS, None

    end, _ = jax.lax.scan(jax.checkpoint(euler) if FIX else euler, start, length=STEPS)
    return jnp.mean((end - target) ** 2)


@jax.jit
def update(params: dict, start: jax.Array, target: jax.Array) -> tuple[dict, jax.Array]:
    loss, grads = jax.value_and_grad(loss_fn)(params, start, target)
    return jax.tree.map(lambda p, g: p - 0.05 * g, params, grads), loss


k1, k2, k3 = jax.random.split(jax.random.key(0), 3)
params = {
    "w1": jax.random.normal(k1, (STATE, HIDDEN)) / STATE**0.5,
    "w2": jax.random.normal(k2, (HIDDEN, STATE)) / HIDDEN**0.5,
}
start = jax.random.normal(k3, (BATCH, STATE))
for epoch in range(4):
    params, loss = update(params, start, -start)
    print(epoch, float(loss))
