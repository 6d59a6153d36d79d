"""PyTorch (cuDNN, cuBLAS, Inductor) as a peer on the GPU: channels-last, input on the GPU, replayed as a CUDA graph.

Each case lives in a process of its own, so that all compile side by side. The caller decides when each may use the GPU.
"""

import multiprocessing
import statistics
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from typing import Any

import torch

from . import models

DTYPES = {"fp32": torch.float32, "tf32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
WARM_UP_RUNS = 20
TIMED_RUNS = 100


def replay_ms(run: Callable[[], object]) -> float:
    for _ in range(3):
        run()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        run()
    events = []
    for _ in range(WARM_UP_RUNS + TIMED_RUNS):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        graph.replay()
        end.record()
        events.append((start, end))
    torch.cuda.synchronize()
    return statistics.median(start.elapsed_time(end) for start, end in events[WARM_UP_RUNS:])


class Network:
    """What a peer's process holds. Each method leaves the GPU idle."""

    def load(self, name: str, batch: int, precision: str) -> None:
        from torch._inductor import config

        config.freezing = True
        torch.set_num_threads(1)
        torch.set_grad_enabled(False)
        torch.backends.cudnn.benchmark = True
        # FP32 means FP32, as it does for Planish.
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
        self.model, self.x = models.create(name).to("cuda", DTYPES[precision]), models.sample(name, batch).cuda()
        if self.x.is_floating_point():
            self.model = self.model.to(memory_format=torch.channels_last)
            self.x = self.x.to(DTYPES[precision]).contiguous(memory_format=torch.channels_last)
        torch.cuda.synchronize()

    def choose_algorithms(self) -> None:
        """cuDNN picks its algorithms at their first use, by timing them, and keeps them for the compiled network."""
        self.model(self.x)
        torch.cuda.synchronize()

    def compile(self) -> None:
        self.compiled = torch.compile(self.model, dynamic=False)
        self.compiled(self.x)
        torch.cuda.synchronize()

    def compiled_ms(self) -> float:
        return replay_ms(lambda: self.compiled(self.x))


NETWORK = Network()


def call_network(method: Callable[..., object], *arguments: object) -> object:
    return method(NETWORK, *arguments)


class TorchPeer(ProcessPoolExecutor):
    """A process that holds one Network."""

    def __init__(self) -> None:
        super().__init__(1, multiprocessing.get_context("spawn"))

    def call(self, method: Callable[..., object], *arguments: object) -> Future[Any]:
        return self.submit(call_network, method, *arguments)
