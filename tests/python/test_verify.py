"""planish verify."""

import json

import numpy as np
import onnx
import pytest

from cases.models import Graph, i64, noise
from conftest import ROOT

EXAMPLE = ROOT / "examples/shapes.onnx"


@pytest.fixture
def verify(planish):
    return lambda *arguments, status=0: json.loads(
        planish("verify", *arguments, "--json", "--no-tune", status=status).stdout
    )


def save_chain(path, scales):
    g = Graph()
    x = g.input("x", [24, 16])
    for number, scale in enumerate(scales):
        x = g.Abs(g.MatMul(x, noise(16, 16, seed=number) * np.float32(scale), name=f"product{number}"))
    onnx.save(g.model(x), path)


@pytest.mark.parametrize("source", [[], ["--images", ROOT / "examples"]], ids=["generated", "pictures"])
def test_a_right_engine_passes(source, device, verify):
    report = verify(EXAMPLE, "--device", device, "--precision", "fp16", *source)
    (output,) = report["outputs"]
    assert report["ok"] and report["samples"] == 1 and not report["findings"]
    assert output["name"] == "output0" and 0 < output["error"] < report["tolerance"]


def test_a_tolerance_below_rounding_fails_at_an_early_layer(planish, tmp_path):
    save_chain(tmp_path / "net.onnx", [1, 1, 1])
    planish("build", "net.onnx", "-o", "e", "--device", "cpu", "--no-tune")
    text = planish("verify", "e", "--device", "cpu", "--tolerance", 1e-12, "--bisect", status=1).stdout
    assert "FAILS" in text and "product0" in text and "rounding has added up" in text and "tactic" not in text


def test_an_overflow_is_named(gpu, verify, tmp_path):
    save_chain(tmp_path / "net.onnx", [1e3, 1e3, 1e-3, 1e-3])
    (finding,) = verify("net.onnx", "--precision", "fp16", "--bisect", status=1)["findings"]
    assert finding["cause"] == "overflow" and "product1" in finding["nodes"]
    assert verify("net.onnx", "--precision", "bf16")["ok"]


def test_a_nan_of_the_model_is_found_past_a_shape_that_depends_on_data(device, verify, tmp_path):
    g = Graph()
    x = g.input("x", [6])
    chosen = g.CumSum(g.Compress(x, g.Less(x, np.float32(2))), i64(0))
    onnx.save(g.model(g.Sqrt(chosen, name="root")), tmp_path / "net.onnx")
    inputs = []
    for name, values in {"good": [1, 5, 1, 0, 9, 1], "bad": [1, 5, -3, 0, 9, 1]}.items():
        np.save(tmp_path / f"{name}.npy", np.float32(values))
        inputs += ["--input", f"x={name}.npy"]
    assert verify("net.onnx", "--device", device, *inputs[:2])["ok"]
    report = verify("net.onnx", "--device", device, *inputs, "--bisect", status=1)
    (finding,) = report["findings"]
    assert report["samples"] == 2 and report["outputs"][0]["not_finite"] == 3
    assert finding["cause"] == "model" and "root" in finding["nodes"]


def test_a_folder_with_no_pictures_is_refused(planish, tmp_path):
    (tmp_path / "empty").mkdir()
    assert "empty" in planish("verify", EXAMPLE, "--images", "empty", status=1).stderr
