"""Exports a seeded model of each of ultralytics' heads with its own exporter, and has it predict with that export.

    python3 predict.py FOLDER [NAME ...]

Writes NAME.onnx, and NAME.npz with what the library finds in picture.png. What is there already stays.
"""

import os
import sys
from pathlib import Path

import numpy as np
import torch
from make import picture, settle
from PIL import Image

os.environ["YOLO_OFFLINE"] = "1"
os.environ["YOLO_AUTOINSTALL"] = "false"

SIDE = 160
TASKS = ("", "-seg", "-pose", "-obb")
# A suffix after the dot says how it is exported.
NAMES = [*(f"yolo11n{task}" for task in TASKS), *(f"yolo26n{task}.end2end" for task in TASKS)]
NAMES += ["yolo11n-cls", "yolo11n.nms", "yolo11n-pose.dynamic", "yolov10n.end2end", "rtdetr-l"]
OPTIONS = {"": {}, "end2end": {"nms": False}, "nms": {"nms": True, "conf": 0.001}, "dynamic": {"dynamic": True}}


@torch.no_grad()
def export(folder, name, kind):
    config, _, how = name.partition(".")
    torch.manual_seed(0)
    model = kind(f"{config}.yaml")
    settle(model.model, lambda: model.model(picture(2, SIDE, SIDE)))
    for key, parameter in model.model.model[-1].named_parameters():  # They start with every class all but ruled out.
        if key.endswith("bias") and parameter.mean() < -3:
            parameter.uniform_(-3, -1)
    model.model.pt_path = str(folder / "unfinished.pt")
    Path(model.export(format="onnx", imgsz=SIDE, simplify=False, opset=17, **OPTIONS[how])).rename(
        folder / f"{name}.onnx"
    )


def predict(folder, name, kind):
    """A classifier's picture has its size already, as the library would shrink any other with antialiasing."""
    source = folder / ("square.png" if "cls" in name else "picture.png")
    model = kind(folder / f"{name}.onnx")
    [result] = model.predict(source, imgsz=SIDE, conf=0.05, iou=0.7, max_det=40, retina_masks=True, device="cpu")
    found = {key: getattr(result, key) for key in ("boxes", "masks", "keypoints", "obb", "probs")}
    np.savez_compressed(folder / f"{name}.npz", **{key: x.data.numpy() for key, x in found.items() if x is not None})


def main(folder, names):
    from ultralytics import RTDETR, YOLO

    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(1)
    for file, size in ("picture.png", (203, 311)), ("square.png", (SIDE, SIDE)):
        Image.fromarray((picture(1, *size)[0].permute(1, 2, 0) * 255).byte().numpy()).save(folder / file)
    for name in names:
        if not (folder / f"{name}.npz").exists():
            export(folder, name, RTDETR if "detr" in name else YOLO)
            predict(folder, name, RTDETR if "detr" in name else YOLO)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), sys.argv[2:] or NAMES)
