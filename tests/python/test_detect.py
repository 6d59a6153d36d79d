"""`detect` finds the objects that are there, with each kind of model."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

from cases.models import Graph, f32

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
MODEL, PICTURE = EXAMPLES / "shapes.onnx", EXAMPLES / "shapes.png"
TRUTH = json.loads((EXAMPLES / "shapes.json").read_text())


def iou(a, b):
    def area(x1, y1, x2, y2):
        return max(x2 - x1, 0) * max(y2 - y1, 0)

    shared = area(*np.maximum(a[:2], b[:2]), *np.minimum(a[2:], b[2:]))
    return shared / (area(*a) + area(*b) - shared)


def assert_finds(found, expected, least_iou, score_error=0.03):
    assert len(found) == len(expected), found
    for want in expected:
        got = max(found, key=lambda detection: iou(detection["box"], want["box"]))
        assert iou(got["box"], want["box"]) >= least_iou, (got, want)
        assert (got["class"], got["label"]) == (want["class"], want["label"])
        if "score" in want:
            assert got["score"] == pytest.approx(want["score"], abs=score_error)


@pytest.fixture
def detect(planish):
    """Returns the detections of each picture."""

    def call(*arguments):
        return [json.loads(line)["detections"] for line in planish("detect", *arguments, "--json").stdout.splitlines()]

    return call


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_the_example_finds_its_shapes(precision, device, detect):
    assert_finds(*detect(MODEL, PICTURE, "--device", device, "--precision", precision), TRUTH, 0.8)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("kind", ["static", "dynamic"])
def test_yolov5n_finds_the_people_and_the_bus(kind, precision, device, zoo, planish, detect):
    reference = json.loads((zoo / f"expected/yolov5n_{kind}.bus.json").read_text())
    expected = [{**found, "class": found["class_id"], "label": found["name"]} for found in reference["detections"]]
    model, picture, flags = zoo / reference["model"], zoo / reference["image"], ["--device", device]
    assert_finds(*detect(model, picture, "--precision", precision, *flags), expected, 0.95)
    planish("build", model, "-o", "e", "--precision", precision, *flags)
    assert_finds(*detect("e", picture, *flags), expected, 0.95)


@pytest.mark.parametrize(
    ("model", "answer", "score_error", "least_iou"),
    [
        ("yolov5n/yolov5n_end2end_nms", "yolov5n_end2end_nms", 0.03, 0.95),
        ("yolov5n/yolov5n_end2end_efficientnms_trt", "yolov5n_end2end_nms", 0.03, 0.95),
        # One rounding moves a whole step. ONNX Runtime's own boxes fall to an IoU of 0.94 if one pixel changes by 2.
        ("yolov5n/yolov5n_qdq_int8", "yolov5n_qdq_int8", 0.1, 0.9),
        ("onnx/ssd_mobilenet_person_cat_dog", "ssd_mobilenet_person_cat_dog", 0.03, 0.95),
        ("onnx/ssd_mobilenet_1class_dynamic", "ssd_mobilenet_1class_dynamic", 0.03, 0.95),
    ],
)
def test_other_exports_need_no_flags(model, answer, score_error, least_iou, device, zoo, detect):
    reference = json.loads(next(zoo.glob(f"expected/{answer}.*.json")).read_text())
    expected = [
        {**found, "class": found["class_id"], "label": str(found["class_id"]) if "ssd" in model else found["name"]}
        for found in reference["detections"]
    ]
    assert expected
    [found] = detect(zoo / f"{model}.onnx", zoo / reference["image"], "--device", device, "--no-tune")
    assert_finds(found, expected, least_iou, score_error)


def test_pictures_of_any_size_share_a_batch(device, detect, tmp_path):
    """The largest is scaled on the host."""
    picture = Image.open(PICTURE).convert("RGB")
    factors = [1, 0.75, 2, 4, 1]
    for number, factor in enumerate(factors):
        picture.resize([int(side * factor) for side in picture.size]).save(tmp_path / f"{number}.jpg", quality=95)
    model = onnx.load(MODEL)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    onnx.save(model, tmp_path / "net.onnx")
    results = detect("net.onnx", ".", "--batch", 3, "--device", device, "--no-tune")
    for found, factor in zip(results, factors, strict=True):
        assert_finds(found, [{**x, "box": np.multiply(x["box"], factor)} for x in TRUTH], 0.8)


def test_the_readable_report(planish):
    lines = planish("detect", MODEL, PICTURE, "--no-tune").stdout.splitlines()
    assert lines[0] == f"{PICTURE}: {len(TRUTH)} objects"
    assert sorted(line.split()[0] for line in lines[1:-1]) == sorted(found["label"] for found in TRUTH)
    assert lines[-1].startswith("Latency: ")


def test_the_thresholds(detect):
    def count(*flags):
        return len(detect(MODEL, PICTURE, "--no-tune", *flags)[0])

    assert count("--conf", 1) == 0
    assert count("--iou", 1) > len(TRUTH)
    assert count("--max-detections", 3) == 3


def save_probe(path, shape, dtype=np.float32, **metadata):
    """A YOLOv5 head of one box, at (8, 8) to (24, 24). Its class scores are the frame's mean red, green and blue."""
    g = Graph()
    means = g.ReduceMean(g.input("images", shape, dtype), axes=[2, 3], keepdims=0)
    row = g.Add(g.MatMul(means, np.eye(3, 8, 5, dtype)), f32([16, 16, 16, 16, 1, 0, 0, 0]).astype(dtype))
    g.output(g.Unsqueeze(row, [1]), dtype)
    model = g.model()
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return [path, "--head", "yolov5"]


def save_colour(path, colour, size=(64, 64)):
    Image.new("RGB", size, colour).save(path)
    return path


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_static_batch_is_filled_and_each_picture_gets_its_own_result(dtype, device, detect, tmp_path):
    probe = save_probe(tmp_path / "net.onnx", [2, 3, 32, 32], dtype)
    sides = {"red": 64, "lime": 32, "blue": 128}
    pictures = [save_colour(tmp_path / f"{colour}.png", colour, (side, side)) for colour, side in sides.items()]
    expected = [
        [{"box": [side / 4] * 2 + [side * 3 / 4] * 2, "class": k, "label": str(k), "score": pytest.approx(1, abs=2e-3)}]
        for k, side in enumerate(sides.values())
    ]
    assert detect(*probe, *pictures, "--device", device) == expected


@pytest.mark.parametrize(
    ("metadata", "flags", "scaled", "frame"),
    [
        ({}, [], 200, 224),
        ({"stride": "64"}, [], 200, 256),
        ({"imgsz": "[320, 320]"}, [], 100, 128),
        ({}, ["--size", 128], 40, 64),
        ({}, ["--shape", "1x3x320x320"], 100, 128),
        ({}, ["--min-shape", "1x3x640x640"], 200, 640),
        ({}, ["--max-shape", "1x3x128x128"], 40, 64),
    ],
)
def test_a_dynamic_model_is_padded_only_to_its_stride(metadata, flags, scaled, frame, detect, tmp_path):
    probe = save_probe(tmp_path / "net.onnx", ["n", 3, "h", "w"], **metadata)
    pictures = [save_colour(tmp_path / f"{size[0]}.png", "red", size) for size in [(320, 100), (100, 320)]]
    red = (scaled + (frame - scaled) * 114 / 255) / frame
    assert [found[0]["score"] for found in detect(*probe, *pictures, *flags)] == pytest.approx([red] * 2, abs=2e-3)


def test_a_doubtful_head_is_not_guessed(planish, tmp_path):
    model = save_probe(tmp_path / "net.onnx", [1, 3, 32, 32])[0]
    message = planish("detect", model, PICTURE, status=1).stderr
    assert "float32[1,1,8]" in message
    assert "--head yolov5" in message


def test_a_model_that_takes_no_picture_is_refused(planish, tmp_path):
    g = Graph()
    onnx.save(g.model(g.Relu(g.input("features", [1, 256]))), tmp_path / "net.onnx")
    assert '"features" is float32[1,256]' in planish("detect", "net.onnx", PICTURE, status=1).stderr


@pytest.mark.parametrize(
    "text", ['"é" x\nb\nc\n', '\ufeff"é" x\r\nb\r\nc', '"é" x\rb\rc\r', '\n "é" x\t\n\nb \nc\n\n\n'], ids=repr
)
def test_a_names_file_as_people_save_it(text, detect, tmp_path):
    probe = save_probe(tmp_path / "net.onnx", [1, 3, 32, 32], names="['r', 'g', 'b']")
    (tmp_path / "names").write_bytes(text.encode())
    pictures = [save_colour(tmp_path / f"{colour}.png", colour) for colour in ("red", "lime", "blue")]
    assert [found[0]["label"] for found in detect(*probe, *pictures, "--names", "names")] == ['"é" x', "b", "c"]


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        (b"a\nb\n", "2 class names"),
        (b"\n", "no class names"),
        ("a\nb\nc\n".encode("utf-16-le"), "UTF-8"),
        ("a\nb\né\n".encode("latin-1"), "UTF-8"),
    ],
)
def test_a_wrong_names_file_is_refused(contents, words, planish, tmp_path):
    (tmp_path / "names").write_bytes(contents)
    assert words in planish("detect", MODEL, PICTURE, "--names", "names", status=1).stderr
