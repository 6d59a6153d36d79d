#!/usr/bin/env python3
"""Trains the example detector on drawn shapes, and writes shapes.onnx, shapes.png and shapes.json.

Needs torch, torchvision, onnx, numpy and pillow. Takes about six minutes on one core.
"""

import argparse
import json
import math
import random
from pathlib import Path

import numpy as np
import onnx
import torch
from PIL import Image, ImageDraw
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import box_convert, generalized_box_iou_loss

NAMES = ["circle", "square", "triangle"]
STRIDE = 8  # Of the grid that predicts boxes. The network's deepest map has twice this.
TRAINING_SIZE = 128  # The network is fully convolutional, so it learns on small scenes and runs on larger ones.
EXPORTED_SIZE = 320
LETTERBOX_GREY = (114, 114, 114)

Colour = tuple[int, int, int]
Label = tuple[int, float, float, float, float]  # Class, x1, y1, x2, y2.


def random_colour(rng: random.Random) -> Colour:
    return rng.randrange(256), rng.randrange(256), rng.randrange(256)


def draw_background(rng: random.Random, width: int, height: int) -> Image.Image:
    """A smooth wash of colour, crossed by a few lines that are not objects."""
    base, spread = np.array(random_colour(rng)), rng.uniform(0, 45)
    knots = base + np.array([rng.gauss(0, spread) for _ in range(27)]).reshape(3, 3, 3)
    image = Image.fromarray(knots.clip(0, 255).astype(np.uint8)).resize((width, height), Image.Resampling.BICUBIC)
    for _ in range(rng.randrange(5)):
        ends = [(rng.uniform(0, width), rng.uniform(0, height)) for _ in range(2)]
        ImageDraw.Draw(image).line(ends, random_colour(rng), rng.randint(1, 4))
    return image


def outline(kind: int, x: float, y: float, radius: float, turn: float) -> list[tuple[float, float]]:
    corners = (64, 4, 3)[kind]
    angles = (turn + 2 * math.pi * i / corners for i in range(corners))
    return [(x + radius * math.cos(angle), y + radius * math.sin(angle)) for angle in angles]


def draw_scene(rng: random.Random, width: int, height: int, count: int, zoom: int) -> tuple[Image.Image, list[Label]]:
    """Up to `count` shapes that do not touch, on an image `zoom` times the size that the network will see."""
    image = draw_background(rng, width * zoom, height * zoom)
    pixels = np.asarray(image).astype(int)
    placed: list[tuple[float, float, float]] = []
    labels: list[Label] = []
    for _ in range(8 * count):
        radius, kind, colour = rng.uniform(10, 36) * zoom, rng.randrange(len(NAMES)), random_colour(rng)
        x, y = rng.uniform(radius, image.width - radius), rng.uniform(radius, image.height - radius)
        crowded = any(math.dist((x, y), (a, b)) < radius + r for a, b, r in placed)
        faint = np.abs(pixels[int(y), int(x)] - colour).sum() < 150
        if crowded or faint or len(labels) == count:
            continue
        points = outline(kind, x, y, radius, rng.uniform(0, 2 * math.pi))
        ImageDraw.Draw(image).polygon(points, colour)
        xs, ys = zip(*points, strict=True)
        placed.append((x, y, radius))
        labels.append((kind, min(xs), min(ys), max(xs), max(ys)))
    return image, labels


def training_example(rng: random.Random) -> tuple[Tensor, Tensor, Tensor]:
    """The image; and for each cell of the grid, the class (-1: none) and the box that it should predict."""
    height = TRAINING_SIZE if rng.random() < 0.7 else rng.randrange(80, TRAINING_SIZE)
    top = rng.choice([0, TRAINING_SIZE - height])
    scene, labels = draw_scene(rng, TRAINING_SIZE, height, rng.randint(1, 5), zoom=2)
    image = Image.new("RGB", (TRAINING_SIZE, TRAINING_SIZE), LETTERBOX_GREY)
    image.paste(scene.reduce(2), (0, top))

    centres = cell_centres(TRAINING_SIZE).T
    classes, boxes = torch.full((len(centres),), -1), torch.zeros(len(centres), 4)
    for kind, *corners in labels:
        box = torch.tensor(corners) / 2 + torch.tensor([0, top, 0, top])
        near = (centres - (box[:2] + box[2:]) / 2).abs().amax(1) < STRIDE
        inside = ((centres > box[:2]) & (centres < box[2:])).all(1)
        classes[near & inside], boxes[near & inside] = int(kind), box
    return torch.from_numpy(np.array(image)), classes, boxes


def cell_centres(size: int) -> Tensor:
    """[2, cells]: x and y in pixels, row by row."""
    steps = (torch.arange(size // STRIDE) + 0.5) * STRIDE
    return torch.stack(torch.meshgrid(steps, steps, indexing="xy")).flatten(1)


def block(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.SiLU())


class Detector(nn.Module):
    """YOLOv8 in miniature. The output is [batch, 4 + classes, cells]: cx, cy, w, h, then class probabilities."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.stem = nn.Sequential(block(3, 16, 3, 2), block(16, 32, 3, 2), block(32, 48, 3, 2))
        self.down = block(48, 64, 3, 2)
        self.residual = nn.Sequential(block(64, 32, 1), block(32, 64, 3))
        self.context = nn.Sequential(block(128, 32, 1), block(32, 64, 3))
        self.neck = nn.Sequential(block(112, 32, 1), block(32, 32, 3))
        self.head = nn.Conv2d(32, 4 + len(NAMES), 1)
        self.centres = cell_centres(size)[None]
        with torch.no_grad():  # Start with middling boxes, and with objects rare.
            self.head.get_parameter("bias").copy_(torch.tensor([-1.0] * 4 + [-4.0] * len(NAMES)))

    def forward(self, images: Tensor) -> Tensor:
        fine = self.stem(images)
        coarse = self.down(fine)
        coarse = coarse + self.residual(coarse)
        coarse = self.context(torch.cat([coarse, functional.max_pool2d(coarse, 3, 1, 1)], 1))
        features = self.neck(torch.cat([fine, functional.interpolate(coarse, scale_factor=2.0)], 1))
        before, after, scores = self.head(features).flatten(2).sigmoid().split([2, 2, len(NAMES)], 1)
        reach = 8 * STRIDE  # The furthest that a box's edge can be from its cell.
        return torch.cat([self.centres + (after - before) * (reach / 2), (before + after) * reach, scores], 1)


def loss_of(output: Tensor, classes: Tensor, boxes: Tensor) -> Tensor:
    rows, positive = output.transpose(1, 2), classes >= 0
    wanted = functional.one_hot(classes + 1, len(NAMES) + 1)[..., 1:].float()
    class_loss = functional.binary_cross_entropy(rows[..., 4:], wanted, reduction="sum")
    found = box_convert(rows[positive][:, :4], "cxcywh", "xyxy")
    box_loss = generalized_box_iou_loss(found, boxes[positive], reduction="sum")
    loss: Tensor = (class_loss + 4 * box_loss) / positive.sum()
    return loss


def train(steps: int) -> Detector:
    rng = random.Random(0)
    images, classes, boxes = map(torch.stack, zip(*(training_example(rng) for _ in range(6000)), strict=True))
    model = Detector(TRAINING_SIZE)
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.02)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 8e-3, total_steps=steps, pct_start=0.1)
    for step in range(1, steps + 1):
        chosen = torch.randint(len(images), (16,))
        batch = images[chosen][..., torch.randperm(3)].permute(0, 3, 1, 2) / 255
        if step % 2:
            batch = 1 - batch
        loss = loss_of(
            model(batch + torch.randn(batch.shape[2:]) * rng.uniform(0, 0.04)), classes[chosen], boxes[chosen]
        )
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()
        schedule.step()
        if step % 250 == 0:
            print(f"step {step} of {steps}: loss {loss.item():.3f}", flush=True)
    return model


def export(trained: Detector, path: Path) -> None:
    model = Detector(EXPORTED_SIZE).eval()
    model.load_state_dict(trained.state_dict())
    sample = (torch.zeros(1, 3, EXPORTED_SIZE, EXPORTED_SIZE),)
    torch.onnx.export(
        model, sample, path, input_names=["images"], output_names=["output0"], opset_version=13, dynamo=False
    )
    exported = onnx.load(path)
    metadata = {"task": "detect", "stride": str(2 * STRIDE), "names": str(dict(enumerate(NAMES)))}
    onnx.helper.set_model_props(exported, metadata)
    onnx.save(exported, path)


def write_picture(folder: Path) -> None:
    """A scene that training never saw, with the boxes as they were drawn."""
    scene, labels = draw_scene(random.Random(7), EXPORTED_SIZE, EXPORTED_SIZE * 3 // 4, count=9, zoom=4)
    scene.reduce(2).save(folder / "shapes.png", optimize=True)
    objects = [
        {"box": [round(v / 2, 1) for v in box], "class": kind, "label": NAMES[int(kind)]} for kind, *box in labels
    ]
    (folder / "shapes.json").write_text("[\n" + ",\n".join(f"  {json.dumps(o)}" for o in objects) + "\n]\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=3250)
    parser.add_argument("--output-dir", type=Path, default=Path(__file__).parent)
    options = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    write_picture(options.output_dir)
    export(train(options.steps), options.output_dir / "shapes.onnx")


if __name__ == "__main__":
    main()
