"""Train a residual MLP with Adam written in plain JAX."""

import os

import jax
import jax.numpy as jnp

FIX = os.environ.get("FIX") == "1"
WIDTH, DEPTH, BATCH = 4096, 20, 32


def loss_fn(weights: list, x: jax.Array, y: jax.Array) -> jax.Array:
    for w in weights:
        x = x + jnp.tanh(x @ w)
    return jnp.mean((x - y) ** 2)


def train_step(state: tuple, x: jax.Array, y: jax.Array) -> tuple[tuple, jax.Array]:
    weights, m, v = state
    loss, grads = jax.value_and_grad(loss_fn)(weights, x, y)
    m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, grads)
    v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, v, grads)
    weights = jax.tree.map(lambda w, m, v: w - 1e-5 * m / (jnp.sqrt(v) + 1e-8), weights, m, v)
    return (weights, m, v), loss


step = jax.jit(train_step, donate_argnums=(0,) if FIX else ())
keys = jax.random.split(jax.random.key(0), DEPTH + 1)
state = (
    [0.005 * jax.random.normal(key, (WIDTH, WIDTH)) for key in keys[1:]],
    [jnp.zeros((WIDTH, WIDTH)) for _ in range(DEPTH)],
    [jnp.zeros((WIDTH, WIDTH)) for _ in range(DEPTH)],
)
x = jax.random.normal(keys[0], (BATCH, WIDTH))
for i in range(5):
    state, loss = step(state, x, -x)
    print(i, float(loss))
