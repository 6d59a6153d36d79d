"""TensorRT as a peer on the GPU, where NVIDIA's trtexec is installed."""

import os
import re
import shutil
import subprocess

from . import process
from .case import Case
from .peers_gpu import TIMED_RUNS
from .report import Contestant, Turn

FLAGS = {"fp32": ["--noTF32"], "tf32": [], "fp16": ["--fp16"], "bf16": ["--bf16"]}


def find_trtexec() -> str | None:
    """Planish has a program of that name too."""
    for folder in [*os.get_exec_path(), "/usr/src/tensorrt/bin"]:
        path = shutil.which("trtexec", path=folder)
        if path and b"Planish" not in subprocess.run([path, "--help"], capture_output=True, check=False).stdout:
            return path
    return None


def tensorrt_peer(trtexec: str, case: Case, precision: str) -> Contestant:
    """It builds at its first turn."""
    plan = case.work / f"{case}_{precision}.plan"
    plan.unlink(missing_ok=True)

    def turn() -> Turn:
        if not plan.exists():
            process.run(trtexec, f"--onnx={case.model}", f"--saveEngine={plan}", "--skipInference", *FLAGS[precision])
        timing = ["--useCudaGraph", "--noDataTransfers", "--duration=0", f"--iterations={TIMED_RUNS}"]
        report = process.run(trtexec, f"--loadEngine={plan}", *timing).stdout
        return Turn(float(re.findall(r"GPU Compute Time: .*median = (\S+) ms", report)[0]))

    return turn
