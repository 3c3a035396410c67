"""Correct a stack of X-ray frames and smooth it, keeping its edges."""

import os

import cupy as cp

FIX = os.environ.get("FIX") == "1"
FRAMES, SIDE = 256, 1024


def diffuse(volume: cp.ndarray) -> None:
    slopes = [cp.roll(volume, -1, axis) - volume for axis in range(3)]
    conductance = 0.1 / (1 + slopes[0] ** 2 + slopes[1] ** 2 + slopes[2] ** 2)
    for axis, flux in enumerate(slopes):
        flux *= conductance
        volume += flux
        volume -= cp.roll(flux, 1, axis)


x = cp.linspace(-1, 1, SIDE, dtype=cp.float32)
counts = cp.empty((FRAMES, SIDE, SIDE), dtype=cp.float32)
for i in range(FRAMES):
    counts[i] = 900 - 500 * cp.exp(-8 * ((x[:, None] - i / FRAMES) ** 2 + x[None, :] ** 2))

transmission = counts / 1000
absorbance = cp.log(transmission)
absorbance *= -1
volume = absorbance[0::2] + absorbance[1::2]
if FIX:
    del counts, transmission, absorbance

for _ in range(10):
    diffuse(volume)
print("centre", float(volume[FRAMES // 4, SIDE // 2, SIDE // 2]))
