"""Records the Planish that is built as a version: `python -m compat.record v2`. See docs/compatibility.md."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

from cases.models import Graph, noise
from oracle import session_of

from .present import ANY_CPU, CPU_FLAGS, ROOT, flags, python_names, ray_flags, routes, versions

PROGRAM = ROOT / "build/bin/planish"
SHAPES = ["--min-shape", "1x8x4x4", "--shape", "1x8x6x6", "--max-shape", "2x8x8x8"]


def tiny_model() -> onnx.ModelProto:
    g = Graph()
    x = g.Conv(g.input("x", ["n", 8, "h", "w"]), noise(8, 8, 3, 3), noise(8), pads=[1] * 4, name="first")
    return g.model(g.Conv(g.Relu(x), noise(8, 8, 1, 1, seed=1), name="last", out="y"))


def main() -> None:
    folder = Path(__file__).with_name(sys.argv[1])
    model, x = tiny_model(), noise(1, 8, 6, 6, seed=2)
    (folder / "planish").mkdir(parents=True, exist_ok=True)
    for header in (ROOT / "include/planish").glob("*.h*"):
        shutil.copy(header, folder / "planish")
    onnx.save(model, folder / "net.onnx")
    np.save(folder / "x.npy", x)
    np.save(folder / "y.npy", session_of(model.SerializeToString()).run(None, {"x": x})[0])

    (folder / "net.timings").unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as cache:
        for more in (
            "-o net.engine --precision fp32 --timing-cache net.timings",
            "-o int8.engine --precision int8 --calib x=x.npy --calib-cache net.calib --layer-precision last:fp32 "
            "--workspace 16 --no-tune",
        ):
            command = [PROGRAM, "build", "net.onnx", *CPU_FLAGS, *SHAPES, *more.split()]
            subprocess.run(command, cwd=folder, env=os.environ | ANY_CPU | {"PLANISH_CACHE_DIR": cache}, check=True)
    numbers = versions(PROGRAM, folder / "net.engine", folder / "net.timings")
    (folder / "versions.json").write_text(json.dumps(numbers, indent=2) + "\n")
    names = flags(PROGRAM) | ray_flags() | routes() | python_names()
    (folder / "names.txt").write_text("".join(" ".join([f"{name}:", *parts]) + "\n" for name, parts in names.items()))


if __name__ == "__main__":
    main()
