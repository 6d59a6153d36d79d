"""On a CPU, a MobileNet's blocks on large maps are one layer each."""

import json

import onnx
import pytest

from cases.models import Graph, noise
from oracle import BOUNDS, assert_agree, session_of


@pytest.fixture
def model(tmp_path):
    g = Graph()
    x = g.Conv(g.input("x", ["n", 3, "h", "w"]), noise(16, 3, 3, 3), strides=[2, 2], pads=[1] * 4)
    wide = g.Relu(g.Conv(x, noise(96, 16, 1, 1) / 4))
    filtered = g.Relu(g.Conv(wide, noise(96, 1, 3, 3), group=96, pads=[1] * 4))
    onnx.save(g.model(g.Add(g.Conv(filtered, noise(16, 96, 1, 1)), x)), tmp_path / "net.onnx")
    return tmp_path / "net.onnx"


@pytest.mark.parametrize(("flags", "chains"), [((), 1), (("--workspace", 0.25), 0)], ids=["free", "little scratch"])
def test_an_engine_is_right_at_any_shape_and_on_any_threads(flags, chains, model, planish, run_model):
    planish("build", model, "-o", "e", "--device", "cpu", "--threads", 1, "--shape", "1x3x120x200", *flags)
    layers = json.loads(planish("bench", "e", "--device", "cpu", "--runs", 1, "--profile", "--json").stdout)["layers"]
    assert [layer["op"] for layer in layers].count("Chain") == chains
    feeds = [{"x": noise(*shape)} for shape in ((1, 3, 120, 200), (3, 3, 61, 333), (1, 3, 4, 4))]
    for threads in 1, 2 if flags else 16:
        results, _ = run_model("e", feeds, "--device", "cpu", "--threads", threads, "--require-tuned")
        for feed, found in zip(feeds, results, strict=True):
            assert_agree(found, session_of(model).run(None, feed), BOUNDS["fp32"], f"{threads} threads")
