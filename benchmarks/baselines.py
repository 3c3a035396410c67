"""What the driver alone achieves. Each runs in a process of its own: baselines.py context|copy|transfers."""

import ctypes
import random
import statistics
import sys
import time

cuda = ctypes.CDLL("libcuda.so.1")


def call(name: str, *arguments: object) -> None:
    if code := getattr(cuda, name)(*arguments):
        raise RuntimeError(f"{name} returned {code}")


def allocate(function: str, size: int) -> ctypes.c_void_p:
    pointer = ctypes.c_void_p()
    call(function, ctypes.byref(pointer), ctypes.c_size_t(size))
    return pointer


def copy_rate(to: ctypes.c_void_p, source: ctypes.c_void_p, size: int) -> float:
    def sample() -> float:
        start = time.perf_counter()
        for _ in range(4):
            call("cuMemcpyAsync", to, source, ctypes.c_size_t(size), None)
        call("cuCtxSynchronize")
        return 4 * size / (time.perf_counter() - start)

    return statistics.median([sample() for _ in range(8)][1:])


def main(what: str) -> None:
    call("cuInit", 0)
    call("cuCtxCreate_v2", ctypes.byref(ctypes.c_void_p()), 0, 0)
    if what == "copy":
        size = 8 << 30
        print(2 * copy_rate(allocate("cuMemAlloc_v2", size), allocate("cuMemAlloc_v2", size), size))
    elif what == "transfers":
        size, piece = 512 << 20, random.randbytes(16 << 20)
        device, host = allocate("cuMemAlloc_v2", size), allocate("cuMemAllocHost_v2", size)
        # Incompressible, as bench's data is: some hosts take zeros faster.
        for offset in range(0, size, len(piece)):
            ctypes.memmove((host.value or 0) + offset, piece, len(piece))
        print(copy_rate(device, host, size), copy_rate(host, device, size))


main(sys.argv[1])
