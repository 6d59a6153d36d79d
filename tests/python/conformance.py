"""Runs models through build/bin/onnx_conformance, which takes many in one process."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
from onnx import numpy_helper

# A GPU spends its time compiling kernels, which several processes can do at once.
PROCESSES = {"reference": 1, "cpu": 1, "cuda": 8}


def save_case(folder, model, runs):
    """In the layout of ONNX's own test data. Each run is a list of inputs and a list of outputs."""
    folder.mkdir()
    onnx.save(model, folder / "model.onnx")
    for number, run in enumerate(runs):
        data = folder / f"test_data_set_{number}"
        data.mkdir()
        for kind, tensors in zip(("input", "output"), run, strict=True):
            for index, tensor in enumerate(tensors):
                onnx.save_tensor(numpy_helper.from_array(np.asarray(tensor)), data / f"{kind}_{index}.pb")
    return folder


def failures(program, target, folders):
    """What went wrong, by the name of the folder. `target` is a device, or "reference" for the op-by-op interpreter."""

    def run(share):
        command = [program.with_name("onnx_conformance"), target, *share]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", timeout=1800)
        verdicts = [line.split("\t", 1) for line in done.stdout.splitlines()]
        assert done.returncode == 0, f"it died after {verdicts[-1:]}:\n{done.stderr[-2000:]}"
        assert len(verdicts) == len(share)
        return verdicts

    count = PROCESSES[target]
    with ThreadPoolExecutor(count) as pool:
        shares = pool.map(run, [folders[first::count] for first in range(count)])
        return {name: verdict for share in shares for name, verdict in share if verdict != "ok"}
