"""`python -m fuzz.seeds TARGET FOLDER` writes the inputs that a fuzzer starts from, most of them the tests' own."""

import io
import itertools
import json
import struct
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

import random_graphs
import test_darknet
import test_nms_plugins
import test_onnx_suite
import test_operators
import test_padded
import test_transformers
from cases import all_cases
from cases.models import Graph, darknet_cfg, darknet_weights, noise, store_outside
from darknet_oracle import Network

LARGEST = 16_384  # Bytes. scripts/fuzz.sh lets no input grow past this either.
FIRST_SECTION = 64
HEADS = {  # The shapes of what each reads, for two classes.
    "yolov5": [[1, 5, 7]],
    "yolov7": [[1, 1, 2, 2, 7]],
    "yolov7-nms": [[5, 7]],
    "efficient-nms": [[1, 1], [1, 5, 4], [1, 5], [1, 5]],
    "yolov8": [[1, 6, 5]],
    "yolov10": [[1, 5, 6]],
    "yolox": [[1, 1, 7]],
    "rtdetr": [[1, 5, 6]],
    "detr": [[1, 5, 3], [1, 5, 4]],
    "ssd": [[1], [1, 5, 4], [1, 5], [1, 5]],
    "classifier": [[1, 2]],
}


def with_known_inputs(folder: Path) -> onnx.ModelProto:
    """One of ONNX's tests. Its shapes, axes and bounds become constants, as they are in real models."""
    model = onnx.load(folder / "model.onnx")
    stored = {tensor.name for tensor in model.graph.initializer}
    for index, value in enumerate(x for x in model.graph.input if x.name not in stored):
        tensor = onnx.load_tensor(folder / f"test_data_set_0/input_{index}.pb")
        array = numpy_helper.to_array(tensor)
        if array.size <= 8 and (index > 0 or array.ndim == 0 or array.dtype == np.int64):
            model.graph.initializer.append(numpy_helper.from_array(array, value.name))
    return model


def transformers() -> Iterator[onnx.ModelProto]:
    for form in (test_transformers.ATTENTIONS | test_transformers.NORMS).values():
        g = Graph()
        for name in "x", "skip":
            g.input(name, [1, "length", test_transformers.WIDTH])
        g.input("keep", [1, "length"], bool)
        yield g.model(*np.atleast_1d(form(g)).tolist(), opset=23, ir_version=10)


def pipelines() -> Iterator[onnx.ModelProto]:
    """The nodes that `build --frames --nms` adds, around a table of boxes."""
    front = {"to": 1, "channels_last": 0, "fit": 0, "stride": 2, "format": 0, "colour": 0, "pad": 114.0}
    front |= dict.fromkeys(["width", "height", "least_width", "least_height"], 8)
    tail = {"classes": 2, "confidence": 0.25, "iou": 0.45, "max_detections": 4, "max_candidates": 9}
    tail |= dict.fromkeys(["channels_last", "extras", "point_size", "oriented", "masks", "logits"], 0)
    for number, (head, shapes) in enumerate(HEADS.items()):
        g = Graph()
        image = g.Frames(g.input("frames", [1, 6, 4, 3], np.uint8), out=["image", "fit"], domain="planish", **front)
        tables = [g.input(f"table{i}", shape) for i, shape in enumerate(shapes)]
        options = tail | {"every_class": number % 2, "agnostic": number % 3 // 2, "anchors": [2.0, 3.0]}
        yield g.model(*g.Detections(*image, *tables, out=["found", "count"], domain="planish", head=head, **options))


def models() -> Iterator[onnx.ModelProto | bytes]:
    for suite in test_onnx_suite.SUITES:
        yield from (with_known_inputs(x) for x in test_onnx_suite.folders_of(suite) if "expanded" not in x.name)
    yield from (model for family in test_operators.FAMILIES for model, _ in family())
    yield from (case.model for _, case in all_cases())
    yield from map(test_padded.filter_model, (test_padded.ON_THE_DEVICE | test_padded.WAITING).values())
    yield test_padded.class_by_class([1, 2])
    for flag in 0, 1:
        yield from (make(*[flag] * 5)[0] for make in (test_nms_plugins.efficient, test_nms_plugins.batched))
    yield from transformers()
    yield from pipelines()
    yield from (random_graphs.generate(seed).serialised() for seed in range(40))


def onnx_seeds() -> Iterator[bytes]:
    return (model if isinstance(model, bytes) else model.SerializeToString() for model in models())


def engine_parts(**options: object) -> tuple[bytes, bytes]:
    """The manifest, and the sections before it, as docs/engine-file.md describes them."""
    g = Graph()
    x = g.input("x", ["batch", 4, "height", "width"])
    model = g.model(g.Conv(g.Relu(g.Conv(x, noise(4, 4, 3, 3), out="y", name="stem")), noise(2, 4, 1, 1)))
    weights = store_outside(model.graph.initializer[0], "weights")
    graph = model.SerializeToString()
    start = {"offset": FIRST_SECTION, "size": len(weights)}
    manifest = {
        "planish": "0.1.0",
        "model": {"weights": start, "onnx": {"offset": FIRST_SECTION + len(weights), "size": len(graph)}},
        "options": options,
        "targets": [
            {"kind": "cuda", "name": [71, 255], "cuda_major": 12, "tactics": {"0a": "mma"}, "binaries": {"0b": start}}
        ],
        "requires": [],
    }
    return json.dumps(manifest, indent=0).encode(), weights + graph


def engine_seeds() -> Iterator[bytes]:
    shapes = {"min": [1, 4, 3, 3], "opt": [1, 4, 5, 5], "max": [2, 4, 9, 9]}
    profiles = [{bound: [{"input": "x", "shape": shape}] for bound, shape in shapes.items()}]
    ranges = [{"tensor": name, "largest": 2.5, "signed": name == "x"} for name in "xy"]
    rules = [{"pattern": "stem*", "precision": "fp32"}]
    for options in (
        {},
        {"precision": "fp16", "layer_precisions": rules, "wide_results": ["stem"], "wide_factors": ["stem"]},
        {"precision": "int8", "ranges": ranges, "lifted": ["stem"], "workspace": 4096, "profiles": profiles},
    ):
        yield b"\0".join(engine_parts(**options))
    manifest, sections = engine_parts(profiles=profiles)
    magic = b"PLAN\xff\r\n\x1a"
    front = (magic + struct.pack("<Q", 1)).ljust(FIRST_SECTION, b"\0") + sections
    whole = front + manifest + struct.pack("<2Q", len(front), len(manifest)) + magic
    yield from (whole, struct.pack("<I", 2) + b"{}" + whole)


def timings_seeds() -> Iterator[bytes]:
    entries = ["@/machine 2 cuda lender", "@/step 1 mma 64x64", "@/step 3 mma 128x64", "0123456789abcdef/step 2 plain"]
    text = "\nplanish-timings 1\n" + "".join(f"======== {entry}\n" for entry in entries)
    yield from (text.encode(), text.replace("\n", "\r\n").encode("utf-8-sig"), (text + text[:-9]).encode())


def calibration_seeds() -> Iterator[bytes]:
    text = "TRT-8601-EntropyCalibration2\nx: 3c010204\ny: 3d8f5c29\n(Unnamed Layer* 1) [Shuffle]:0: 7f800000\n"
    yield from (text.encode(), (text + "z: 3e000000\n").replace("\n", "\r\n").encode("utf-8-sig"))


def darknet_seeds() -> Iterator[bytes]:
    for number, sections in enumerate(test_darknet.NETWORKS.values()):
        weights = darknet_weights(*Network(sections, noise(3, 8, 12)).weights, old_header=number % 2 == 1)
        yield darknet_cfg(test_darknet.NET, *sections) + b"\0" + weights
    oldest = struct.pack("<3fi", 0.001, 0.9, 0.0005, 64) + noise(10).tobytes()
    yield darknet_cfg("net width=2 height=2 channels=1 letter_box=1", "connected output=2") + b"\0" + oldest


def npy_seeds() -> Iterator[bytes]:
    for dtype, order, version in zip(
        ["<f4", ">f8", "<f2", "|b1", "|u1", ">i2", "<i8"], itertools.cycle("CF"), itertools.cycle([1, 2, 3])
    ):
        file = io.BytesIO()
        np.lib.format.write_array(file, np.arange(6).reshape(2, 1, 3).astype(dtype, order), (version, 0))
        yield file.getvalue()
    for save in np.savez, np.savez_compressed:
        save(file := io.BytesIO(), images=noise(2, 3), count=np.int64(7))
        yield file.getvalue()


def labels_seeds() -> Iterator[bytes]:
    coco = {
        "images": [{"id": 1, "file_name": "a.jpg", "width": 64, "height": "48"}, {"id": "b", "file_name": "b.jpg"}],
        "categories": [{"id": 1, "name": "cat"}, {"id": 3, "name": "Dog"}],
        "annotations": [{"image_id": 1, "category_id": c, "bbox": [1, 2.5, "3", 4], "iscrowd": c > 1} for c in (1, 3)],
    }
    for text in (
        "T0 0.5 0.5 0.25 0.25\n# An outline.\n1 0.1 0.1 0.9 0.1 0.5 0.8\n",
        "Ypath: set\nval: images/val\nnc: 2\nnames:\n  0: cat\n  1: dog\n",
        "Ytrain: &all [images/val, 'images\\val']\nval: *all\ntest: ~\nkpt_shape: [17, 3]\nnames: [dog, \"c\\x61t\"]\n",
        "J" + json.dumps(coco, indent=0),
        "L# Written elsewhere.\nhome/me/images/val/a.jpg\n",
        "N\ufeffcat\r\n\r\n traffic light\u00a0\r\n",
        "P{0: 'cat', 1: \"d\\u00f6g\"}",
        "P['cat', 'it\\'s']",
    ):
        yield text.encode()


SEEDS: dict[str, Callable[[], Iterator[bytes]]] = {
    "onnx": onnx_seeds,
    "engine": engine_seeds,
    "timings": timings_seeds,
    "calibration": calibration_seeds,
    "darknet": darknet_seeds,
    "npy": npy_seeds,
    "labels": labels_seeds,
}


def write_seeds(target: str, folder: Path) -> list[Path]:
    """Returns their paths."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for seed in dict.fromkeys(seed for seed in SEEDS[target]() if len(seed) <= LARGEST):
        paths.append(folder / f"seed-{len(paths)}")
        paths[-1].write_bytes(seed)
    return paths


if __name__ == "__main__":
    write_seeds(sys.argv[1], Path(sys.argv[2]))
