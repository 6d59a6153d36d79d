"""The benchmark networks, with seeded weights, as PyTorch modules and as ONNX files.

    python3 -m bench.models OUT_DIR [NAME ...] [--batch N] [--dynamic]

The weights are random, so the files serve for speed and numerical agreement, and say nothing about detection quality.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn

from .attentive import Detr, Yolo11n
from .classics import Roberta, SsdMobileNetV2, resnet50
from .yolo import Yolov5s, Yolov7, Yolov8n

# name: (constructor, the shape of one sample)
MODELS: dict[str, tuple[Callable[[], nn.Module], tuple[int, ...]]] = {
    "yolov5s": (Yolov5s, (3, 640, 640)),
    "yolov7": (Yolov7, (3, 640, 640)),
    "yolov8n": (Yolov8n, (3, 640, 640)),
    "ssd_mobilenet_v2": (SsdMobileNetV2, (3, 300, 300)),
    "resnet50": (resnet50, (3, 224, 224)),
    "roberta": (Roberta, (128,)),
    "yolo11n": (Yolo11n, (3, 640, 640)),
    "detr": (Detr, (3, 800, 800)),
}
STANDARD = list(MODELS)[:6]  # The others show that what was tuned on these carries over.


def sample(name: str, batch: int) -> Tensor:
    shape = (batch, *MODELS[name][1])
    return torch.randint(3, 50000, shape) if name == "roberta" else torch.rand(shape)


@torch.no_grad()
def create(name: str) -> nn.Module:
    """The network, each convolution scaled to outputs of deviation 0.5 so that FP16 holds them."""
    torch.manual_seed(0)
    model = MODELS[name][0]().eval().requires_grad_(False)

    def rescale(layer: nn.Conv2d, _: tuple, out: Tensor) -> Tensor:
        gain = 0.5 / out.std()
        layer.weight *= gain
        layer.bias *= gain
        return out * gain

    hooks = [m.register_forward_hook(rescale) for m in model.modules() if isinstance(m, nn.Conv2d)]
    if hooks:
        model(torch.rand(1, 3, 128, 128))
    for hook in hooks:
        hook.remove()
    return model


# The largest `error` against FP32 that counts as right. For 16 bits it is twice PyTorch's own, measured on an H200.
# The networks differ: YOLOv7 magnifies rounding, while another input moves SSD's and ResNet's outputs by under 2e-2.
BOUNDS = {
    "yolov5s": {"fp32": 1e-4, "fp16": 1.8e-2, "bf16": 6.2e-2},
    "yolov7": {"fp32": 1e-3, "fp16": 3.2e-2, "bf16": 1.7e-1},
    "yolov8n": {"fp32": 1e-4, "fp16": 5.8e-3, "bf16": 5.2e-2},
    "ssd_mobilenet_v2": {"fp32": 1e-4, "fp16": 2.0e-3, "bf16": 1.4e-2},
    "resnet50": {"fp32": 1e-4, "fp16": 1.5e-3, "bf16": 1.3e-2},
    "roberta": {"fp32": 1e-4, "fp16": 3.0e-3, "bf16": 2.4e-2},
    "yolo11n": {"fp32": 1e-4, "fp16": 5.8e-3, "bf16": 5.2e-2},
    "detr": {"fp32": 1e-4, "fp16": 3.0e-3, "bf16": 2.4e-2},
}
for bounds in BOUNDS.values():
    bounds["tf32"] = bounds["fp16"]  # It has as many digits.
# Seeded weights say nothing of what int8 costs a trained network. These only show that an engine works.
for network, bound in {"yolov5s": 0.4, "yolov7": 0.8, "resnet50": 0.1}.items():
    BOUNDS[network]["int8"] = bound


def error(name: str, found: list[Tensor], wanted: list[Tensor]) -> float:
    """The largest relative L2 error of any output. Boxes and scores count apart, or the boxes would hide the scores."""

    def parts(outputs: list[Tensor]) -> list[Tensor]:
        if not name.startswith("yolo"):
            return outputs
        return list(outputs[0].tensor_split([2, 4], dim=2 if name in ("yolov5s", "yolov7") else 1))

    pairs = zip(parts(found), parts(wanted), strict=True)
    return torch.stack([(a.double() - b).norm() / b.double().norm() for a, b in pairs]).max().item()


def export(name: str, folder: Path, batch: int, dynamic: bool = False) -> Path:
    path = folder / f"{name}_{'dynamic' if dynamic else f'b{batch}'}.onnx"
    free = {0: "batch", 1: "tokens"} if name == "roberta" else {0: "batch", 2: "height", 3: "width"}
    torch.onnx.export(
        create(name),
        (sample(name, batch),),
        path,
        input_names=["input"],
        dynamic_axes={"input": free} if dynamic else None,
        opset_version=17,
        dynamo=False,
    )
    return path


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=STANDARD)
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--dynamic", action="store_true")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    for model_name in args.names:
        print(export(model_name, args.folder, args.batch, args.dynamic))
