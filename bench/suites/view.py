"""Times `planish view` and the loading of its page in headless Chromium, on networks of at least 5,000 nodes."""

import argparse
import os
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import onnx
import torch
from playwright.sync_api import Browser, sync_playwright
from torch import Tensor, nn

from .. import process
from ..yolo import Yolov8n

LEAST_NODES = 5000
MOST_SECONDS = 3
ROUNDS = 5
PAINTED = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"


class Transformer(nn.Module):
    """A deep, narrow RoBERTa. Every layer has residuals and shape arithmetic, and reads the one mask."""

    def __init__(self) -> None:
        super().__init__()
        from transformers import RobertaConfig, RobertaModel

        config = RobertaConfig(hidden_size=32, num_attention_heads=2, intermediate_size=64, num_hidden_layers=78)
        self.model = RobertaModel(config, add_pooling_layer=False)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.model(input_ids=tokens, attention_mask=tokens != 1).last_hidden_state


class Ensemble(nn.Module):
    """YOLOv8n on pictures of several brightnesses: long branches side by side, each with its skips."""

    def __init__(self) -> None:
        super().__init__()
        self.model = Yolov8n()

    def forward(self, picture: Tensor) -> Tensor:
        return torch.cat([self.model(picture * (1 + i / 100)) for i in range(13)], 2)


def densenet() -> nn.Module:
    """Every layer reads all those before it in its block."""
    from torchvision.models import DenseNet

    network = DenseNet(growth_rate=4, block_config=(48,) * 11)
    for layer in network.modules():  # So many halvings would leave nothing of the picture.
        if isinstance(layer, nn.AvgPool2d):
            layer.kernel_size = layer.stride = 1
    return network


# name: (constructor, an input, its dynamic axes)
NETWORKS: dict[str, tuple[Callable[[], nn.Module], Tensor, dict[int, str]]] = {
    "transformer": (Transformer, torch.full((1, 16), 7), {0: "batch", 1: "tokens"}),
    "yolo_ensemble": (Ensemble, torch.zeros(1, 3, 64, 64), {0: "batch"}),
    "densenet": (densenet, torch.zeros(1, 3, 64, 64), {0: "batch"}),
}


def export(name: str, folder: Path) -> Path:
    path = folder / f"view_{name}.onnx"
    if not path.exists():
        create, sample, axes = NETWORKS[name]
        options = {"input_names": ["input"], "dynamic_axes": {"input": axes}, "opset_version": 17, "dynamo": False}
        with torch.no_grad():
            torch.onnx.export(create().eval(), (sample,), path, **options)
    return path


def open_once(model: Path, browser: Browser) -> tuple[float, float, int]:
    """The seconds of the command and those until the page is painted, and the boxes in it."""
    with tempfile.TemporaryDirectory() as folder, browser.new_page(offline=True) as page:
        path = Path(folder, "page.html")
        command = process.run(os.environ["PLANISH_BIN"], "view", model, "-o", path).seconds
        start = time.perf_counter()
        page.goto(path.as_uri())
        page.evaluate(PAINTED)
        loading = time.perf_counter() - start
        if not page.is_visible(".box >> nth=0") or page.locator(".problem").count():
            sys.exit(f"the page of {model} shows no graph, or shows a problem")
        return command, loading, page.evaluate("data.boxes.length")


def main() -> None:
    parser = argparse.ArgumentParser("./dev bench view", description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, metavar="MODEL", help="ONNX files to time instead")
    parser.add_argument("--work", type=Path, default=Path(__file__).parents[2] / "build/bench", metavar="DIR")
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    chromium = shutil.which("chromium-headless-shell") or sys.exit("it needs Debian's chromium-headless-shell")
    models = args.models or [export(name, args.work) for name in NETWORKS]
    print("| Network | Nodes | Boxes | Command | Page | Both |\n|---|--:|--:|--:|--:|--:|")
    passed = True
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        for model in models:
            nodes = len(onnx.load(model, load_external_data=False).graph.node)
            command, loading, boxes = zip(*(open_once(model, browser) for _ in range(ROUNDS)), strict=True)
            times = [statistics.median(x) for x in (command, loading, map(sum, zip(command, loading, strict=True)))]
            print(
                f"| {model.stem} | {nodes} | {boxes[0]} | " + " | ".join(f"{x:.2f} s" for x in times) + " |", flush=True
            )
            passed &= times[2] < MOST_SECONDS and (bool(args.models) or boxes[0] >= LEAST_NODES)
    if not passed:
        sys.exit(f"a network took {MOST_SECONDS} s or more, or has fewer than {LEAST_NODES} boxes")


if __name__ == "__main__":
    main()
