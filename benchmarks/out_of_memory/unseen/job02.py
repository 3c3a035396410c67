"""Two-dimensional wave equation by finite differences."""

import os

import cupy as cp

FIX = os.environ.get("FIX") == "1"
N, STEPS, COURANT = 4096, 3000, 0.2


def laplacian(u: cp.ndarray) -> cp.ndarray:
    return u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]


x = cp.linspace(-1, 1, N, dtype=cp.float32)
current = cp.exp(-200 * (x[:, None] ** 2 + x[None, :] ** 2))
previous = current.copy()
seismogram = []

for step in range(STEPS):
    following = 2 * current - previous
    following[1:-1, 1:-1] += COURANT * laplacian(current)
    previous, current = current, following
    if step % 20 == 0:
        receivers = current[N // 4]
        seismogram.append(receivers.copy() if FIX else receivers)

print("seismogram", cp.asnumpy(cp.stack(seismogram)).shape)
