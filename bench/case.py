"""One network at one batch size: its ONNX file, an input, and the outputs that ONNX Runtime gives in FP32."""

import hashlib
import tempfile
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime
import torch

from . import models

NETWORK_SOURCES = ("models.py", "layers.py", "yolo.py", "classics.py")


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
