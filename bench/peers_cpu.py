"""Times one peer on the CPU and prints JSON. It is a process of its own, which loads only NumPy and that peer.

python3 bench/peers_cpu.py PEER MODEL.onnx INPUT.npy THREADS PRECISION SECONDS
"""

import json
import re
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

WARM_UP_RUNS = 3
FEWEST_RUNS = 5


def onnxruntime(model: str, x: np.ndarray, threads: int, precision: str) -> Callable[[], object]:
    """Always in FP32: it has no narrower convolutions for x86."""
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    session = ort.InferenceSession(model, options, ["CPUExecutionProvider"])
    return lambda: session.run(None, {"input": x})


def openvino(model: str, x: np.ndarray, threads: int, precision: str) -> Callable[[], object]:
    # Importing openvino would also load its converter, which is not needed and sends usage statistics.
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    import openvino as ov

    # Left to itself, it takes BF16 wherever the CPU has it.
    hint = {"fp32": "f32", "tf32": "f32", "fp16": "f16", "bf16": "bf16"}[precision]
    config = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": hint}
    request = ov.Core().compile_model(model, "CPU", config).create_infer_request()
    return lambda: request.infer([x], share_inputs=True, share_outputs=True)


PEERS = {"onnxruntime": onnxruntime, "openvino": openvino}


def resident_mib() -> float:
    return int(re.findall(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def median_ms(run: Callable[[], object], seconds: float) -> float:
    for _ in range(WARM_UP_RUNS):
        run()
    times: list[float] = []
    end = time.perf_counter() + seconds
    while (start := time.perf_counter()) < end or len(times) < FEWEST_RUNS:
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1000


if __name__ == "__main__":
    peer, model, sample, threads, precision, seconds = sys.argv[1:]
    python_mib = resident_mib()
    start = time.perf_counter()
    run = PEERS[peer](model, np.load(sample), int(threads), precision)
    run()
    first_s = time.perf_counter() - start
    print(json.dumps({"median_ms": median_ms(run, float(seconds)), "python_mib": python_mib, "first_s": first_s}))
