"""One engine, many threads."""

import os
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from api_models import convolutions, noise
from test_api import load
from test_api_buffers import Driver


def test_eight_threads_give_the_bits_of_one(program, device, tmp_path):
    """`./dev test --tsan` runs this under ThreadSanitizer."""
    sanitized = os.environ.get("PLANISH_TSAN_BIN") if device == "cpu" else None
    (tmp_path / "net.onnx").write_bytes(convolutions())
    command = [Path(sanitized or program.parent, "api_threads"), tmp_path / "net.onnx", device, "10000"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert (done.returncode, done.stdout, done.stderr) == (0, "80000 of 80000 are the same\n", "")


def test_threads_are_right_while_another_makes_cuda_calls(gpu):
    """Twelve shapes are more than a context keeps graphs for, so graphs are made all the time."""
    engine, stop = load(convolutions(), "cuda"), threading.Event()
    inputs = [noise(batch, 8, 6, 6, seed=batch) for batch in range(1, 13)]
    wanted = [engine.run(x)["y"] for x in inputs]

    def disturb():
        driver, rounds = Driver(), 0
        driver.cuCtxSetCurrent(driver.new("cuDevicePrimaryCtxRetain", 0))
        while not stop.wait(0.0005):
            address = driver.new("cuMemAlloc_v2", 1 << 16)
            driver.cuMemsetD8_v2(address, 0, 1 << 16)
            driver.cuCtxSynchronize()
            driver.cuMemFree_v2(address)
            rounds += 1
        return rounds

    def count_right(first):
        context = engine.context()
        order = [(first + run // 10) % len(inputs) for run in range(1250)]
        return sum(np.array_equal(context.run(inputs[i])["y"], wanted[i]) for i in order)

    with ThreadPoolExecutor(9) as pool:
        other = pool.submit(disturb)
        try:
            assert sum(pool.map(count_right, range(8))) == 10000
        finally:
            stop.set()
        assert other.result() > 0
