"""The throughput of `planish ray serve` beside the bare engine's, and what it does at twice that load.

The client is Triton's, with binary tensors, and every answer is checked. It fails on a wrong answer, on a status other
than 200, 429 or 503, and if no load is shed. Other flags go to the server.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

import planish

ROOT = Path(__file__).resolve().parents[2]
QUEUE = 16
SAMPLES = 7


def drive(ask: Callable[[int], str], clients: int, seconds: float, rate: float = np.inf) -> dict[str, float]:
    """Request n is sent n / rate seconds in, or when a client is free. Returns how many a second had each outcome."""
    numbers, start = itertools.count(), time.perf_counter()
    outcomes: list[str] = []

    def client(_: int) -> None:
        for number in numbers:
            now = time.perf_counter() - start
            if max(now, number / rate) > seconds:
                return
            time.sleep(max(0, number / rate - now))
            outcomes.append(ask(number % SAMPLES))

    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(client, range(clients)))
    elapsed = time.perf_counter() - start
    return {outcome: count / elapsed for outcome, count in sorted(Counter(outcomes).items())}


def main() -> int:
    if "PLANISH_ISOLATED" not in os.environ:
        os.execv(ROOT / "scripts/isolate.sh", ["isolate.sh", *sys.orig_argv])
    parser = argparse.ArgumentParser("./dev bench serve", description=__doc__)
    parser.add_argument("--model", type=Path, default=ROOT / "examples/shapes.onnx", help="With inputs of fixed shapes")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=15)
    args, flags = parser.parse_known_args()
    engine = planish.load(args.model, device=args.device, threads=args.threads, tune=False)
    random, output = np.random.default_rng(0), engine.outputs[0].name
    samples = [
        {name: random.random(shape).astype(dtype) for name, dtype, shape in engine.inputs} for _ in range(SAMPLES)
    ]
    expected = [engine.run(sample)[output] for sample in samples]
    requests = [
        [triton.InferInput(name, x.shape, np_to_triton_dtype(x.dtype)).set_data_from_numpy(x) for name, x in items]
        for items in map(dict.items, samples)
    ]

    def run(index: int) -> str:
        engine.run(samples[index])
        return "runs"

    rows = {"Bare engine": drive(run, 1, args.seconds)}

    flags += ["--device", args.device, "--threads", str(args.threads), "--no-tune", "--max-queue", str(QUEUE)]
    command = [sys.executable, "-m", "planish", "ray", "serve", args.model, "--name", "net", "--json", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        assert server.stdout
        address, own = json.loads(server.stdout.readline())["url"].removeprefix("http://"), threading.local()

        def ask(index: int) -> str:
            if not hasattr(own, "client"):
                own.client = triton.InferenceServerClient(address)
            try:
                result = own.client.infer("net", requests[index], outputs=[triton.InferRequestedOutput(output)])
            except InferenceServerException as error:
                return error.status()
            return "right" if np.array_equal(result.as_numpy(output), expected[index]) else "wrong"

        try:
            drive(ask, 2, 1)
            rows["Server, 1 client"] = drive(ask, 1, args.seconds)
            rows[f"Server, {QUEUE // 2} clients"] = capacity = drive(ask, QUEUE // 2, args.seconds)
            rate = 2 * capacity["right"]
            rows[f"Server, offered {rate:.1f}"] = overload = drive(ask, 4 * QUEUE, args.seconds, rate)
        finally:
            server.terminate()
    print(f"{args.model.name} on {engine.report['device_name']}, {args.threads} thread(s): requests a second")
    for name, rates in rows.items():
        print(f"{name:24}" + ", ".join(f"{rate:.1f} {outcome}" for outcome, rate in rates.items()))
    seen = set().union(*rows.values())
    return int(not seen <= {"runs", "right", "429", "503"} or not {"429", "503"} & overload.keys())


if __name__ == "__main__":
    sys.exit(main())
