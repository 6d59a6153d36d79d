"""Times `planish detect` on a folder of JPEGs, beside the usual PyTorch pipeline.

Both run YOLOv5s at 640x640 and batch 32, in fp16 on a GPU. PyTorch has an OpenCV loader process for each core, pinned
memory, channels-last and torchvision's NMS. A rate leaves out start-up and the first quarter of the pictures.
"""

import argparse
import json
import os
import subprocess
import sys
import time
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np
import torch
import torchvision
from torch import Tensor, nn

from .. import models

ROOT = Path(__file__).resolve().parents[2]
CORES = len(os.sched_getaffinity(0))
SIDE, CONFIDENCE, IOU, MOST_DETECTIONS = 640, 0.25, 0.45, 300
CANDIDATES = 100  # In a picture, about as many as a trained YOLOv5s has on COCO.


def draw_photographs(folder: Path) -> list[Path]:
    """Noise at every scale, which gives files of COCO's sizes: about 160 KB for 640x480."""
    folder.mkdir(exist_ok=True)
    rng = np.random.default_rng(0)
    paths = [folder / f"{number}.jpg" for number in range(32)]
    for path, size in zip(paths, [(640, 480), (640, 427), (480, 640), (500, 375)] * 8, strict=True):
        layers = (cv2.resize(rng.normal(0, 24, (n, n, 3)).astype(np.float32), size) for n in (4, 16, 64, 256))
        cv2.imwrite(str(path), (128 + sum(layers, np.float32(0))).clip(0, 255).astype(np.uint8))
    return paths


def letterbox(path: Path) -> tuple[Tensor, Tensor]:
    """The picture as 8-bit RGB; and its padding on the left and top, and its scale."""
    picture = cv2.imread(str(path))
    scale = SIDE / max(picture.shape[:2])
    height, width = (round(side * scale) for side in picture.shape[:2])
    if scale != 1:
        picture = cv2.resize(picture, (width, height))
    top, left = (SIDE - height) // 2, (SIDE - width) // 2
    margins = top, SIDE - height - top, left, SIDE - width - left
    picture = cv2.copyMakeBorder(picture, *margins, cv2.BORDER_CONSTANT, value=(114,) * 3)
    return torch.from_numpy(cv2.cvtColor(picture, cv2.COLOR_BGR2RGB)), torch.tensor([left, top, scale])


class Pictures(list[Path]):
    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        return letterbox(super().__getitem__(index))


def prepare(work: Path, photographs: list[Path]) -> None:
    """Saves the seeded network, its biases moved so that NMS has a usual amount to do."""
    network = models.create("yolov5s")
    biases = [conv.bias.view(3, -1) for conv in network.head.convs]
    for bias in biases:
        bias[:, 5:] += 8  # The score is then the objectness.
    sample = torch.stack([letterbox(path)[0] for path in photographs[:4]]).permute(0, 3, 1, 2) / 255
    least = network(sample)[..., 4].flatten().topk(CANDIDATES * len(sample)).values[-1]
    for bias in biases:
        bias[:, 4] += torch.tensor(CONFIDENCE).logit() - least.logit()
    with warnings.catch_warnings(action="ignore"):
        options = {"input_names": ["input"], "dynamic_axes": {"input": {0: "batch"}}, "opset_version": 17}
        torch.onnx.export(network, (sample[:1],), work / "yolov5s.onnx", dynamo=False, **options)
    torch.save(network, work / "yolov5s.pt")


def pytorch_counts(network: nn.Module, paths: list[Path], batch: int, device: str) -> Iterator[int]:
    cv2.setNumThreads(0)
    torch.backends.cudnn.benchmark = True
    on_gpu = device == "cuda"
    dtype = torch.float16 if on_gpu else torch.float32
    loader = iter(torch.utils.data.DataLoader(Pictures(paths), batch, num_workers=CORES, pin_memory=on_gpu))
    network = network.to(device, dtype, memory_format=torch.channels_last)
    for pixels, placements in loader:
        output = network(pixels.to(device, non_blocking=True).permute(0, 3, 1, 2).to(dtype) / 255)
        for rows, (left, top, scale) in zip(output, placements.tolist(), strict=True):
            rows = rows[rows[:, 4] > CONFIDENCE].float()
            scores, classes = (rows[:, 5:] * rows[:, 4:5]).max(1)
            found = torch.cat([rows[:, :2] - rows[:, 2:4] / 2, rows[:, :2] + rows[:, 2:4] / 2], 1)
            found = torch.cat([found, scores[:, None], classes[:, None]], 1)[scores > CONFIDENCE]
            kept = torchvision.ops.nms(found[:, :4] + found[:, 5:] * 7680, found[:, 4], IOU)[:MOST_DETECTIONS]
            result = found[kept].cpu().numpy()
            result[:, :4] = (result[:, :4] - [left, top, left, top]) / scale
            yield len(result)


def planish_counts(model: Path, source: Path, batch: int, device: str, flags: list[str]) -> Iterator[int]:
    program = os.environ.get("PLANISH_BIN") or ROOT / "build/bin/planish"
    command = [program, "detect", model, source, "--json", "--batch", batch, "--device", device, *flags]
    if device == "cuda":
        command += ["--precision", "fp16"]
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE) as process:
        for line in process.stdout or ():
            yield line.count(b'"box"')
    if process.returncode != 0:
        sys.exit(f"bench: planish exited with {process.returncode}")


def measure(counts: Iterable[int]) -> dict[str, float]:
    times, objects = zip(*((time.perf_counter(), count) for count in counts), strict=True)
    timed = times[len(times) // 4 - 1 :]
    return {"pictures_per_s": (len(timed) - 1) / (timed[-1] - timed[0]), "objects_a_picture": float(np.mean(objects))}


def main() -> int:
    parser = argparse.ArgumentParser("./dev bench folder", description=__doc__)
    parser.add_argument("--photographs", type=Path, metavar="DIR", help="JPEGs to repeat (default: drawn noise)")
    parser.add_argument("--pictures", type=int, default=8192)
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda")
    parser.add_argument("--no-tune", action="store_true", help="spare the half minute that a first build takes")
    parser.add_argument("--work", type=Path, default=ROOT / "build/bench/folder", help="keeps the network")
    args = parser.parse_args()

    folder = args.work / "pictures"
    folder.mkdir(parents=True, exist_ok=True)
    photographs = sorted(args.photographs.rglob("*.jpg")) if args.photographs else draw_photographs(args.work / "drawn")
    for stale in folder.iterdir():
        stale.unlink()
    paths = [folder / f"{number:06}.jpg" for number in range(args.pictures)]
    for number, path in enumerate(paths):
        path.symlink_to(photographs[number % len(photographs)].resolve())
    if not (args.work / "yolov5s.pt").exists():
        prepare(args.work, photographs)

    flags = ["--no-tune"] if args.no_tune else []
    ours = measure(planish_counts(args.work / "yolov5s.onnx", folder, args.batch, args.device, flags))
    print("Planish", json.dumps(ours), flush=True)
    network = torch.load(args.work / "yolov5s.pt", weights_only=False)
    theirs = measure(pytorch_counts(network, paths, args.batch, args.device))
    print("PyTorch", json.dumps(theirs))
    kilobytes = np.mean([path.stat().st_size for path in photographs]) / 1000
    ratio = ours["pictures_per_s"] / theirs["pictures_per_s"]
    print(f"{ratio:.2f}x, on {args.pictures} pictures of {kilobytes:.0f} KB and {CORES} cores")
    # Seeded weights put many scores near the threshold, where rounding decides.
    agree = np.isclose(ours["objects_a_picture"], theirs["objects_a_picture"], rtol=0.1)
    if not agree:
        print("bench: the two do not find the same number of objects", file=sys.stderr)
    return int(not agree)


if __name__ == "__main__":
    sys.exit(main())
