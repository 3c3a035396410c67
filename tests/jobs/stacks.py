"""Allocates from many kinds of Python stack, each at a line of its own, and prints what Python itself says they were."""

import asyncio
import gc
import itertools
import json
import sys
import threading

import torch

kept, expected, numbers = [], {}, itertools.count(2)


def size(note):
    """A size of its own for the caller's line."""
    frames, frame = [], sys._getframe(1)
    while frame is not None:
        frames.append(f"{frame.f_code.co_filename}:{frame.f_lineno} ({frame.f_code.co_name})")
        frame = frame.f_back
    number = next(numbers)
    expected[number] = [note, frames]
    return number


def recurse(depth):
    return recurse(depth - 1) if depth else torch.empty(size("deep"))


def generator():
    yield
    yield torch.empty(size("generator"))


def delegating():
    yield from generator()


async def coroutine():
    await asyncio.sleep(0)
    kept.append(torch.empty(size("coroutine")))


class Built:
    def __init__(self, is_last):
        if is_last:  # by then the interpreter has inlined the call of __init__
            kept.append(torch.empty(size("constructor")))

    def __del__(self):
        if self is finalized[0]:
            kept.append(torch.empty(size("finalizer")))


def größe_λ_漢(_):
    kept.append(torch.empty(size("called from C, with a name that is not ASCII")))


def churn_in_thread():
    for _ in range(2000):
        torch.empty(1)
    kept.append(torch.empty(size("thread")))


def churn_until_exit():
    while True:
        torch.empty(1)


finalized = [None]
kept.append(recurse(150))
kept.extend(delegating())
asyncio.run(coroutine())
for count in range(1000):
    Built(count == 999)
finalized[0] = Built(False)
finalized[0].__del__()
finalized[0] = None
sorted([0], key=größe_λ_漢)
kept.extend([torch.empty(size("comprehension")) for _ in range(1)])
kept.append(torch.backward(size("backward")))

thread = threading.Thread(target=churn_in_thread)
thread.start()
# Each code object is freed before the next is made, which then mostly has the same address.
for count in range(300):
    exec(compile("\n" * (count % 7) + "kept.append(torch.empty(size('freed code')))", f"/made/{count}.py", "exec"))
    gc.collect(0)
thread.join()

sys.settrace(lambda *_: None)
kept.append(torch.empty(size("traced")))
sys.settrace(None)

print(json.dumps(expected))
threading.Thread(target=churn_until_exit, daemon=True).start()
