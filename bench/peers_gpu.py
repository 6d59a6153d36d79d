"""PyTorch (cuDNN, cuBLAS, Inductor) as a peer on the GPU: channels-last, input on the GPU, replayed as a CUDA graph.

Each case lives in a process of its own, so that all compile side by side. The caller decides when each may use the GPU.
"""

import functools
import multiprocessing
import statistics
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor, wait
from contextlib import ExitStack
from typing import Any

import torch

from . import models
from .case import Case
from .report import Contestant, Turn, say

DTYPES = {"fp32": torch.float32, "tf32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
WARM_UP_RUNS = 20
TIMED_RUNS = 100


def replay_ms(run: Callable[[], object], warm_up: int = WARM_UP_RUNS, timed: int = TIMED_RUNS) -> float:
    for _ in range(3):
        run()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        run()
    events = []
    for _ in range(warm_up + timed):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        graph.replay()
        end.record()
        events.append((start, end))
    torch.cuda.synchronize()
    return statistics.median(start.elapsed_time(end) for start, end in events[warm_up:])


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

    def peaks(self) -> tuple[float, float]:
        """The FLOPs a second of a large fp16 product, and the bytes a second, read and written, of a large copy."""
        a, b, c = torch.randn(3, 8192, 8192, device="cuda", dtype=torch.float16)
        source, copy = torch.zeros(2, 2**28, device="cuda")
        product_ms = replay_ms(lambda: torch.mm(a, b, out=c), 1, 5)  # For longer, the GPU would lower its clock.
        copy_ms = replay_ms(lambda: torch.neg(source, out=copy))
        return 2 * 8192**3 / product_ms * 1000, 2 * 2**30 / copy_ms * 1000


NETWORK = Network()


def call_network(method: Callable[..., object], *arguments: object) -> object:
    return method(NETWORK, *arguments)


class TorchPeer(ProcessPoolExecutor):
    """A process that holds one Network."""

    def __init__(self) -> None:
        super().__init__(1, multiprocessing.get_context("spawn"))

    def call(self, method: Callable[..., object], *arguments: object) -> Future[Any]:
        return self.submit(call_network, method, *arguments)


def compile_torch_peers(cases: list[Case], precision: str, stack: ExitStack) -> dict[Case, dict[str, Contestant]]:
    def turn(peer: TorchPeer, steps: list[Future[None]]) -> Turn:
        for step in steps:
            step.result()  # Raises what went wrong in that step.
        return Turn(peer.call(Network.compiled_ms).result())

    say("Compiling with PyTorch")
    peers = {case: stack.enter_context(TorchPeer()) for case in cases}
    loads = {case: peer.call(Network.load, case.name, case.batch, precision) for case, peer in peers.items()}
    wait(loads.values())
    for peer in peers.values():  # One at a time: cuDNN needs the GPU to itself.
        wait([peer.call(Network.choose_algorithms)])
    compiles = {case: peer.call(Network.compile) for case, peer in peers.items()}
    wait(compiles.values())
    return {
        case: {"torch.compile": functools.partial(turn, peer, [loads[case], compiles[case]])}
        for case, peer in peers.items()
    }
