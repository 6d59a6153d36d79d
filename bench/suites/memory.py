"""Follows the memory of the host and the GPU through many runs of an engine, at shapes that keep changing.

It fails if the last quarter's peak is over 2 MiB above the second quarter's. The first fills the caches of plans.
On a GPU it reads the free memory of the whole device, so nothing else may use that meanwhile.
"""

import argparse
import ctypes
import os
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import planish

from .scaling import Chain, noise
from .video_memory import resident_mib

MOST_GROWTH_MIB = 2  # The resident size moves by 1 MiB either way, as malloc takes and returns pages.
RUNS_A_SHAPE = 3  # A GPU launches the first directly, records the second, and replays the third.


class Network(NamedTuple):
    add_layers: Callable[[Chain], str]
    least: tuple[int, ...]
    most: tuple[int, ...]


def convolutions(c: Chain) -> str:
    wide = c.add("Relu", c.add("Conv", c.last, noise(16, 3, 3, 3), pads=[1] * 4, strides=[2, 2]))
    c.add("Add", wide, c.add("Conv", wide, noise(16, 16, 3, 3), pads=[1] * 4))
    c.add("Concat", c.last, c.add("MaxPool", c.last, kernel_shape=[3, 3], pads=[1] * 4), axis=1)
    return c.add("Sigmoid", c.add("Conv", c.last, noise(8, 32, 1, 1)))


def attention(c: Chain) -> str:
    q, k, v = (c.add("MatMul", "x", noise(32, 32)) for _ in range(3))
    weights = c.add("Softmax", c.add("MatMul", q, c.add("Transpose", k, perm=[0, 1, 3, 2])))
    return c.add("Add", "x", c.add("MatMul", weights, v))


def selection(c: Chain) -> str:
    """The number of rows that it multiplies depends on the data."""
    kept = c.add("Greater", c.add("ReduceMean", "x", axes=[1], keepdims=0), np.zeros((), np.float32))
    return c.add("Tanh", c.add("MatMul", c.add("Compress", "x", kept, axis=0), noise(16, 16)))


NETWORKS = {
    "convolutions": Network(convolutions, (1, 3, 8, 8), (4, 3, 96, 96)),
    "attention": Network(attention, (1, 1, 1, 32), (8, 8, 128, 32)),
    "selection": Network(selection, (1, 16), (20_000, 16)),
}


class Mallinfo2(ctypes.Structure):
    NAMES = "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost"
    _fields_ = tuple((name, ctypes.c_size_t) for name in NAMES.split())


def heap_meter() -> Callable[[], float]:
    """The MiB that malloc has handed out, which shows a leak long before the resident size does."""
    mallinfo2 = ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = Mallinfo2

    def used() -> float:
        info = mallinfo2()
        return float(info.uordblks + info.hblkhd) / 2**20

    return used


def gpu_meter() -> Callable[[], float]:
    """The MiB in use on the first GPU. It makes the primary context current, which engines then work in."""
    driver = ctypes.CDLL("libcuda.so.1")

    def call(name: str, *arguments: object) -> None:
        if status := getattr(driver, name)(*arguments):
            sys.exit(f"bench: {name} fails with CUDA error {status}")

    def used() -> float:
        free, total = ctypes.c_size_t(), ctypes.c_size_t()
        call("cuMemGetInfo_v2", ctypes.byref(free), ctypes.byref(total))
        return (total.value - free.value) / 2**20

    context = ctypes.c_void_p()
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    call("cuCtxSetCurrent", context)
    return used


def follow(name: str, meters: dict[str, Callable[[], float]], args: argparse.Namespace) -> float:
    """Prints a row for each meter, and returns the most growth."""
    add_layers, least, most = NETWORKS[name]
    chain = Chain([low if low == high else f"d{i}" for i, (low, high) in enumerate(zip(least, most, strict=True))])
    add_layers(chain)
    options = {"device": args.device, "precision": args.precision, "threads": args.threads, "tune": "quick"}
    engine = planish.load(chain.model().SerializeToString(), shape={"x": most}, **options)
    data = noise(*most)
    engine.run(data)  # Buffers grow to fit the largest shape so far.

    count = -(-args.runs // (4 * RUNS_A_SHAPE))
    shapes = np.random.default_rng(0).integers(least, most, (4, count, len(most)), endpoint=True)
    distinct = len(np.unique(shapes.reshape(-1, len(most)), axis=0))
    peaks = np.zeros((len(meters), 4))
    start = time.perf_counter()
    for quarter in range(4):
        for shape in shapes[quarter]:
            x = data.ravel()[: shape.prod()].reshape(shape)
            for _ in range(RUNS_A_SHAPE):
                engine.run(x)
            peaks[:, quarter] = np.maximum(peaks[:, quarter], [meter() for meter in meters.values()])
    seconds = time.perf_counter() - start
    for place, row in zip(meters, peaks, strict=True):
        cells = [name, 4 * count * RUNS_A_SHAPE, distinct, f"{seconds:.0f}", place, *(f"{peak:.2f}" for peak in row)]
        print("|", " | ".join(map(str, cells)), "|", flush=True)
    return float(max(peaks[:, 3] - peaks[:, 1]))


def main() -> int:
    parser = argparse.ArgumentParser("./dev bench memory", description=__doc__)
    parser.add_argument("--only", choices=NETWORKS, nargs="+", default=list(NETWORKS))
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--precision", default="fp32")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--runs", type=int, default=100_000, help="of each network")
    args = parser.parse_args()
    meters: dict[str, Callable[[], float]] = {"resident": lambda: resident_mib(os.getpid()), "heap": heap_meter()}
    if args.device == "cuda":
        meters["GPU"] = gpu_meter()
    print("| Network | Runs | Shapes | s | Memory | Peak MiB, quarter 1 | 2 | 3 | 4 |")
    print("|---|--:|--:|--:|---|--:|--:|--:|--:|")
    return int(max(follow(name, meters, args) for name in args.only) > MOST_GROWTH_MIB)


if __name__ == "__main__":
    sys.exit(main())
