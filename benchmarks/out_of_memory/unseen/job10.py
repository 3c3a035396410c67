"""Assign points to their nearest centres, as one pass of k-means does."""

import os

import cupy as cp
import numpy as np

FIX = os.environ.get("FIX") == "1"
POINTS, CENTRES, DIMENSIONS = 120_000, 256, 64


def assign(points: cp.ndarray, centres: cp.ndarray) -> cp.ndarray:
    distances = ((points[:, None, :] - centres[None, :, :]) ** 2).sum(axis=2)
    return distances.argmin(axis=1)


rng = np.random.default_rng(7)
points = cp.asarray(rng.standard_normal((POINTS, DIMENSIONS), dtype=np.float32))
centres = points[:CENTRES].copy()

if FIX:
    labels = cp.concatenate([assign(points[i : i + 5000], centres) for i in range(0, POINTS, 5000)])
else:
    labels = assign(points, centres)
print("largest cluster:", np.bincount(cp.asnumpy(labels)).max())
