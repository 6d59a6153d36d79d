"""What `planish inspect` works out about a model: its sizes, its cost, and what would go wrong."""

import json

import numpy as np
import onnx
import pytest

from cases.models import Graph, f32, noise


@pytest.fixture
def inspect(planish, tmp_path):
    """Returns the JSON and the text."""

    def call(model, *flags):
        onnx.save(model, tmp_path / "net.onnx")
        report, text = (planish("inspect", "net.onnx", "--device", "cpu", *flags, *x).stdout for x in (["--json"], []))
        return json.loads(report), " ".join(text.split())

    return call


def sizes(report):
    return {entry["name"]: (entry["min"], entry["max"], entry["step"]) for entry in report["valid_sizes"]}


def test_inspect_counts_parameters_and_flops(inspect):
    g = Graph()
    x = g.Relu(g.Conv(g.input("x", ["batch", 3, 10, 10]), noise(4, 3, 3, 3), noise(4)))
    report, text = inspect(g.model(g.MatMul(g.Reshape(x, [-1, 256]), noise(256, 5))), "--shape", "2x3x10x10")
    assert (report["parameters"], report["parameter_bytes"]) == (108 + 4 + 1280, 4 * 1392)
    assert (report["flops"], report["at_shapes"]) == (2 * 2 * (256 * 27 + 1280), {"x": [2, 3, 10, 10]})
    assert (report["problem"], report["fallbacks"]) == (None, [])
    for words in ("Parameters 1.39 k", "FLOPs 32.8 k for x 2x3x10x10", "1 Conv", "nothing would run on the slow"):
        assert words in text


def test_inspect_finds_the_valid_sizes(inspect):
    g = Graph()
    x = g.input("x", ["batch", 1, "height", "width"])
    down = g.Conv(x, noise(1, 1, 3, 1), strides=[8, 1], pads=[1, 0, 1, 0])
    model = g.model(g.Conv(g.Add(x, g.Resize(down, "", f32([1, 1, 8, 1]))), noise(1, 1, 1, 5)))
    report, text = inspect(model)
    assert sizes(report) == {"batch": (1, None, 1), "height": (8, None, 8), "width": (5, None, 1)}
    assert "x[2] height 8 or more, in steps of 8" in text
    report, _ = inspect(model, "--min-shape", "2x1x16x9", "--max-shape", "4x1x100x20", "--shape", "4x1x96x20")
    assert sizes(report) == {"batch": (2, 4, 1), "height": (16, 96, 8), "width": (9, 20, 1)}


def test_inspect_finds_limits_and_ties(inspect):
    g = Graph()
    x = g.input("x", ["tokens"])
    g.output(g.Add(x, g.Slice(noise(300), [0], g.Shape(x))))
    g.output(g.Reshape(g.input("flat", ["count"]), [4, 32]))
    square = g.input("square", [1, 2, "h", "w"])
    report, text = inspect(g.model(g.Concat(square, g.Transpose(square, perm=[0, 1, 3, 2]), axis=1)))
    assert sizes(report) == {"tokens": (1, 300, 1), "count": (128, 128, 1), "h = w": (1, None, 1)}
    assert "tokens 1 to 300" in text and "only 128" in text and "square[2] = square[3]" in text


def test_inspect_says_what_is_slow_and_what_is_refused(inspect):
    g = Graph()
    report, text = inspect(g.model(g.Det(g.Relu(g.input("x", [3, 3])), name="det")))
    assert [layer["nodes"] for layer in report["fallbacks"]] == [["det"]]
    assert "1 layer would run on the slow reference" in text

    g = Graph()
    report, text = inspect(g.model(g.Add(g.input("x", [3]), np.zeros(4, np.float32), name="sum")))
    assert report["flops"] is None and 'node "sum"' in report["problem"]
    assert 'would refuse it node "sum"' in text and "planish view" in text


def test_inspect_agrees_with_yolov5s_own_figures(planish, zoo):
    report = json.loads(planish("inspect", zoo / "yolov5n/yolov5n_dynamic.onnx", "--json").stdout)
    assert (round(report["flops"] / 1e9, 1), round(report["parameters"] / 1e6, 1)) == (4.5, 1.9)
    assert list(sizes(report).values()) == [(1, None, 1), (32, None, 32), (32, None, 32)]
