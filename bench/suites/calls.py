"""What a call from Python costs over one from C++, on a model so small that the call is all there is."""

import argparse
import ctypes
import importlib.util
import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx.parser
import torch

import planish

COUNT = 256
CALLS = 2000
ROUNDS = 7
MODEL = f'<ir_version: 8, opset_import: ["": 17]> g (float[{COUNT}] x) => (float[{COUNT}] y) {{ y = Relu(x) }}'


def time_cpp(engine: Path, x: torch.Tensor, turns: int) -> float:
    function = ctypes.CDLL(str(Path(os.environ["PLANISH_BIN"]).parents[1] / "lib/libbench_calls.so")).time_calls
    function.restype = ctypes.c_double
    outputs = [torch.empty_like(x) for _ in range(turns)]
    addresses = (ctypes.c_void_p * turns)(*(y.data_ptr() for y in outputs))
    return function(
        os.fsencode(engine), x.is_cuda, ctypes.c_int64(COUNT), ctypes.c_void_p(x.data_ptr()), addresses, turns, CALLS
    )


def time_python(call: Callable[[], Any], wait: Callable[[], None]) -> float:
    held = [None]
    start = time.perf_counter()
    for _ in range(CALLS):
        held[0] = call()
    wait()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench calls", description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda" if torch.cuda.is_available() else "cpu")
    device = parser.parse_args().device
    x, y = torch.ones(COUNT, device=device), torch.empty(COUNT, device=device)
    wait = torch.cuda.synchronize if x.is_cuda else lambda: None
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "relu.engine")
        engine = planish.build(onnx.parser.parse_model(MODEL).SerializeToString(), path, device=device)
        calls: dict[str, Callable[[], Any]] = {
            "engine.run, PyTorch": partial(engine.run, {"x": x}),
            "context.enqueue": partial(engine.context().enqueue, [x.data_ptr(), y.data_ptr()]),
        }
        if not x.is_cuda:
            calls["engine.run, NumPy"] = partial(engine.run, {"x": np.ones(COUNT, np.float32)})
        elif importlib.util.find_spec("cupy"):
            calls["engine.run, CuPy"] = partial(engine.run, {"x": importlib.import_module("cupy").from_dlpack(x)})
        timers = {"C++, one output buffer": partial(time_cpp, path, x, 1), "C++, two": partial(time_cpp, path, x, 2)}
        timers |= {name: partial(time_python, call, wait) for name, call in calls.items()}
        rounds = [[timer() / CALLS * 1e6 for timer in timers.values()] for _ in range(ROUNDS)]
    medians = np.median(rounds, axis=0)
    print(f"{engine.report['device_name']}: microseconds a call, the median of {ROUNDS} rounds of {CALLS}")
    for name, median in zip(timers, medians, strict=True):
        print(f"{name:24}{median:8.1f}{median - medians[0]:+8.1f}")


if __name__ == "__main__":
    main()
