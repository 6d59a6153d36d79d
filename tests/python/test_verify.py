"""planish verify, and the ways to keep layers wide."""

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


@pytest.mark.parametrize("stored", [False, True], ids=["inside a layer", "between layers"])
def test_an_overflow_of_the_models_own_float16_is_not_blamed_on_planish(stored, device, verify, tmp_path):
    g = Graph()
    half = g.Cast(g.input("x", [24, 16]), to=onnx.TensorProto.FLOAT16)
    large = g.Mul(g.MatMul(half, np.ones((16, 16), np.float16), name="product"), np.float16(5e4))
    if stored:
        large = g.MatMul(large, np.eye(16, dtype=np.float16))
    onnx.save(g.model(g.Div(large, np.float16(5e4))), tmp_path / "net.onnx")
    (finding,) = verify("net.onnx", "--device", device, "--bisect", status=1)["findings"]
    assert finding["cause"] == "model"


def test_a_quantised_model_has_the_tolerance_of_int8(device, verify, tmp_path):
    g = Graph()
    x = g.DequantizeLinear(g.QuantizeLinear(g.input("x", [24, 16]), np.float32(0.01)), np.float32(0.01))
    onnx.save(g.model(g.MatMul(x, noise(16, 16))), tmp_path / "net.onnx")
    assert verify("net.onnx", "--device", device)["tolerance"] == 0.1


def save_residual_stream(path):
    """As in T5, the stream is large, and only norms read it."""
    g = Graph()
    x = g.input("x", [24, 16])
    for number, scale in enumerate([1, 3e3, 1]):
        normed = g.LayerNormalization(x, np.ones(16, np.float32), name=f"norm{number}")
        hidden = g.Relu(g.MatMul(normed, noise(16, 16, seed=number) * np.float32(30), name=f"up{number}"))
        x = g.Add(x, g.MatMul(hidden, noise(16, 16, seed=9) * np.float32(scale), name=f"down{number}"))
    onnx.save(g.model(g.LayerNormalization(x, np.ones(16, np.float32)), opset=17), path)


@pytest.mark.parametrize(
    ("save", "kept"),
    [
        (lambda path: save_chain(path, [1e3, 1e3, 1e-4, 1e-3]), [("result", "product1"), ("factor", "product2")]),
        (lambda path: save_chain(path, [1e-3, 1e6, 1e-3]), [("factor", "product1")]),
        (save_residual_stream, [("result", "down1")]),
        (lambda path: save_chain(path, [1, 1]), []),
    ],
    ids=["activations", "weights", "stream", "nothing"],
)
def test_samples_keep_wide_just_what_would_overflow(save, kept, device, planish, verify, tmp_path):
    save(tmp_path / "net.onnx")
    np.save(tmp_path / "x.npy", noise(24, 16))
    flags = ("--device", device, "--precision", "fp16", "--no-tune", "--json")
    report = json.loads(planish("build", "net.onnx", "-o", "e", "--calib", "x=x.npy", *flags).stdout)
    assert [(one["tensor"], one["nodes"][0]) for one in report["kept_wide"]] == kept
    assert verify("e", "--device", device, "--input", "x=x.npy")["ok"]


def test_pictures_are_samples_too(planish):
    build = ("build", EXAMPLE, "-o", "e", "--device", "cpu", "--no-tune", "--calib", ROOT / "examples")
    assert "stay well inside float16" in planish(*build, "--precision", "fp16", "--nms").stdout
    assert "--precision int8 or fp16" in planish(*build, status=2).stderr


def test_layers_are_made_wide_by_name(device, planish, verify, tmp_path):
    save_chain(tmp_path / "net.onnx", [1e3, 1e3, 1e-3, 1e-3])
    build = (
        "build",
        "net.onnx",
        "-o",
        "e",
        "--device",
        device,
        "--precision",
        "fp16",
        "--no-tune",
        "--layer-precision",
    )
    planish(*build, "product[12]:fp32")
    assert b'"pattern":"product[12]"' in (tmp_path / "e").read_bytes()
    assert verify("e", "--device", device)["ok"]
    assert "no node's name matches" in planish(*build, "head*:fp32", status=1).stderr
    assert "--precision bf16" in planish(*build, "product1:bf16", status=1).stderr
    planish(*build, "product1", status=2)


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
