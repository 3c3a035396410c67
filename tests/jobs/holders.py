"""Keeps tensors in many ways, runs out of memory, and prints who should be named for each size."""

import collections
import functools
import gc
import json
import os
import sys

import torch

touched = []


class Touchy(type):
    def __getattribute__(cls, name):
        touched.append(name)
        return super().__getattribute__(name)


class Callback(metaclass=Touchy):
    """Notes every call of its code."""

    def __getattribute__(self, name):
        touched.append(name)
        return super().__getattribute__(name)

    __repr__ = __len__ = __iter__ = __eq__ = __bool__ = lambda self, *_: touched.append("special")
    __hash__ = lambda self: touched.append("hash") or 1
    __dict__ = property(lambda self: touched.append("__dict__"))


class Trainer:
    pass


class Slotted:
    __slots__ = ("best",)


class Garbage:
    def __del__(self):
        touched.append("collected")


@functools.lru_cache(maxsize=None)
def mask(size):
    return torch.empty(size)


def fail():
    big = torch.empty(5000)
    raise ValueError(big.shape)


def run_out():
    local = torch.empty(7000)
    dropped = torch.empty(2_000_000)
    gc.disable()
    cycle = Garbage()
    cycle.itself = cycle
    del cycle
    touched.clear()
    try:
        torch.empty(1 << 40)
    except MemoryError:
        pass
    assert not touched and not gc.isenabled(), touched
    assert sys.getrefcount(dropped) <= 2, "the census has kept a reference"
    print(json.dumps(expected), flush=True)
    os._exit(0 if local else 1)


trainer = Trainer()
trainer.callbacks = [Callback(), {Callback(): Callback()}, Trainer()]
trainer.callbacks[2].seen = [torch.empty(10) for _ in range(100)]
by_name = {"ema": (None, torch.empty(2000))}
model = torch.nn.Module(layers=torch.nn.Module(**{"0": torch.nn.Module(weight=torch.empty(3000))}))
mask(4000)
try:
    fail()
except ValueError as error:
    last_error = error
history = collections.deque(torch.empty(60) for _ in range(100))
tracker = Slotted()
tracker.best = torch.empty(8000)
expected = {
    1000: "trainer.callbacks[2].seen",
    2000: "by_name['ema'][1]",
    3000: "model.layers[0].weight",
    4000: "mask's cache",
    5000: "last_error, a kept exception's frame",
    6000: "history",
    7000: "local",
    8000: "tracker.best",
    2_000_000: "dropped",
}
run_out()
