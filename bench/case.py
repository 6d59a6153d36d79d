"""One network at one batch size: its ONNX file, an input, and the outputs that ONNX Runtime gives in FP32."""

import hashlib
import multiprocessing
import os
import tempfile
import warnings
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime
import torch

from . import models
from .report import say

NETWORK_SOURCES = ("models.py", "layers.py", "yolo.py", "classics.py", "attentive.py")


@dataclass(frozen=True)
class Case:
    name: str
    batch: int
    work: Path  # Where exports are kept between runs.

    def __str__(self) -> str:
        return f"{self.name}_b{self.batch}"

    @property
    def folder(self) -> Path:
        """Named for all that decides its contents, so that a stale export is never timed."""
        sources = b"".join(Path(__file__).with_name(name).read_bytes() for name in NETWORK_SOURCES)
        return self.work / f"{self}-{hashlib.sha256(sources + torch.__version__.encode()).hexdigest()[:8]}"

    @property
    def model(self) -> Path:
        return self.folder / f"{self}.onnx"

    @property
    def dynamic_model(self) -> Path:
        """With free extents; at batch 1 of the standard networks."""
        return self.folder / f"{self.name}_dynamic.onnx"

    @property
    def input(self) -> Path:
        return self.folder / "input.npy"

    def export(self, threads: int) -> None:
        """Makes the folder, unless it is there already. An interrupted export leaves none."""
        if self.folder.exists():
            return
        torch.set_num_threads(threads)
        with tempfile.TemporaryDirectory(dir=self.work) as temporary, warnings.catch_warnings(action="ignore"):
            folder = Path(temporary, "case")
            (folder / "expected").mkdir(parents=True)
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = threads
            options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # Other exports run beside it.
            path = models.export(self.name, folder, self.batch)
            session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
            sample = models.sample(self.name, self.batch).numpy()
            np.save(folder / self.input.name, sample)
            for index, output in enumerate(session.run(None, {"input": sample})):
                np.save(folder / f"expected/{index}.npy", output)
            if self.batch == 1 and self.name in models.STANDARD:
                models.export(self.name, folder, self.batch, dynamic=True)
            folder.rename(self.folder)

    def error(self, outputs: Path) -> float:
        """How far the .npy files of a folder are from the expected ones; infinite if they are not even alike."""
        found, wanted = (
            [torch.from_numpy(np.load(path)) for path in sorted(folder.glob("*.npy"))]
            for folder in (outputs, self.folder / "expected")
        )
        if [(x.dtype, x.shape) for x in found] != [(x.dtype, x.shape) for x in wanted]:
            return float("inf")
        return models.error(self.name, found, wanted)


def start_exports(cases: list[Case], stack: ExitStack) -> dict[Case, Future[None]]:
    cores = len(os.sched_getaffinity(0))
    pool = stack.enter_context(ProcessPoolExecutor(cores, multiprocessing.get_context("spawn"), max_tasks_per_child=1))
    missing = [case for case in cases if not case.folder.exists()]
    if missing:
        say(f"Exporting {', '.join(map(str, missing))}")
    done: Future[None] = Future()
    done.set_result(None)
    # Large batches take far longer than the rest, so each case gets threads by its share of the images.
    images = sum(case.batch for case in missing)
    started = {case: pool.submit(case.export, max(1, cores * case.batch // images)) for case in missing}
    return dict.fromkeys(cases, done) | started
