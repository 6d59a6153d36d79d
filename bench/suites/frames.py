"""Times a 1920x1080 frame on the device to final boxes, beside the bare network of the zoo's YOLOv5n.

Both are one run of an engine, as `planish bench` times it. The frame is a photograph, so NMS has real work. The bare
network has only its decoded output. PLANISH_ZOO names the zoo. Other flags go to `planish build`.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from PIL import Image

WIDTH, HEIGHT = 1920, 1080


def planish(*arguments: object) -> str:
    command = [os.environ["PLANISH_BIN"], *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def as_nv12(rgb: np.ndarray) -> np.ndarray:
    y, u, v = np.asarray(Image.fromarray(rgb).convert("YCbCr"), np.float32).transpose(2, 0, 1)
    chroma = np.stack([u, v], 2)[::2, ::2].reshape(HEIGHT // 2, WIDTH)
    return np.vstack([16 + y * 219 / 255, 128 + (chroma - 128) * 224 / 255]).round().astype(np.uint8)


def build(folder: Path, zoo: Path, arguments: argparse.Namespace, flags: list[str]) -> dict[str, list[object]]:
    """Returns the arguments that run each engine."""
    model = onnx.load(zoo / "yolov5n/yolov5n_static.onnx")
    del model.graph.output[1:]
    onnx.save(model, folder / "bare.onnx")
    rgb = np.asarray(Image.open(zoo / arguments.picture).convert("RGB").resize((WIDTH, HEIGHT)))
    runs: dict[str, list[object]] = {}
    for name, frame in ("bare", None), ("rgb", rgb), ("nv12", as_nv12(rgb)):
        engine, common = folder / f"{name}.engine", ["--device", arguments.device]
        runs[name] = [engine, *common]
        if frame is not None:
            np.save(folder / f"{name}.npy", frame[None])
            runs[name] += ["--input", f"frames={folder}/{name}.npy"]
            common += ["--frames", name]
        if not engine.exists():
            planish("build", folder / "bare.onnx", "-o", engine, "--precision", arguments.precision, *common, *flags)
    return runs


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--precision", default="fp16")
    parser.add_argument("--picture", default="images/bus.jpg", help="within the zoo")
    parser.add_argument("--rounds", type=int, default=3, help="turns of each engine; its best median counts")
    parser.add_argument("--folder", type=Path, help="keep the engines here, and use those that are there")
    arguments, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.folder or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        runs = build(folder, Path(os.environ["PLANISH_ZOO"]), arguments, flags)
        times = dict.fromkeys(runs, float("inf"))
        for name in list(runs) * arguments.rounds:
            report = json.loads(planish("bench", *runs[name], "--seconds", 0.3, "--json"))
            times[name] = min(times[name], 1000 * report["median_ms"])
        print(f"bare network  {times['bare']:9.1f} µs")
        for name in "rgb", "nv12":
            planish("run", *runs[name], "--output-dir", folder)
            objects = int(np.load(folder / "1.npy")[0])
            print(f"{name:4} to boxes {times[name]:9.1f} µs, {times[name] - times['bare']:+.1f} µs; {objects} objects")
            if objects == 0:
                return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
