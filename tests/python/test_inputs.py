"""Dynamic inputs, several profiles in one engine, and inputs that are converted on the device."""

import json

import numpy as np
import onnx
import pytest

from cases.models import Graph, conv, f32, noise

WEIGHTS = noise(8, 3, 3, 3)


def save(tmp_path, model):
    onnx.save(model, tmp_path / "net.onnx")
    return "net.onnx"


@pytest.fixture
def convolution(tmp_path):
    g = Graph()
    return save(tmp_path, g.model(g.Conv(g.input("x:0", ["n", 3, "h", "w"]), WEIGHTS, pads=[1] * 4)))


def pixels(*shape):
    return (noise(*shape) * 128 + 128).astype(np.uint8)


def test_a_run_takes_the_profile_that_admits_it(convolution, device, planish, run_model):
    flags = []
    for low, opt, high in [("1x3x4x4", "1x3x8x8", "1x3x16x16"), ("4x3x4x4", "4x3x8x8", "8x3x8x8")]:
        flags += ["--min-shape", f"x:0:{low}", "--shape", f"x:0:{opt}", "--max-shape", f"x:0:{high}"]
    planish("build", convolution, "-o", "e", "--device", device, *flags)
    report = json.loads(planish("inspect", "e", "--json").stdout)
    assert [profile["opt"]["x:0"] for profile in report["options"]["profiles"]] == [[1, 3, 8, 8], [4, 3, 8, 8]]
    assert report["outputs"][0]["shape"] == [-1, 8, -1, -1]

    feeds = [{"x:0": noise(*shape)} for shape in [(1, 3, 15, 9), (7, 3, 5, 8), (1, 3, 8, 8)]]
    outputs, reports = run_model("e", feeds, "--device", device)
    for feed, (found,), run in zip(feeds, outputs, reports, strict=True):
        np.testing.assert_allclose(found, conv(feed["x:0"], WEIGHTS, pad=1), atol=1e-5)
        assert run["compilations"] == 0
    message = planish("bench", "e", "--shape", "2x3x8x8", "--device", device, status=1).stderr
    assert "[1,3,4..16,4..16]" in message
    assert "[4..8,3,4..8,4..8]" in message


@pytest.mark.parametrize("stride", [2, 64])
def test_inspect_knows_which_output_extents_vary(stride, planish, tmp_path):
    g = Graph()
    model = save(tmp_path, g.model(g.Conv(g.input("x", [1, 3, "h", "w"]), noise(8, 3, 1, 1), strides=[stride] * 2)))
    assert json.loads(planish("inspect", model, "--json").stdout)["outputs"][0]["shape"] == [1, 8, -1, -1]


def test_an_engine_takes_bytes_and_normalises_each_channel(convolution, device, planish, run_model):
    flags = ["--input-type", "x:0:uint8", "--input-mean", "x:0:120,110,100.5", "--input-scale", "0.02"]
    planish("build", convolution, "-o", "e", "--device", device, "--shape", "1x3x8x8", *flags)
    (declared,) = json.loads(planish("inspect", "e", "--json").stdout)["inputs"]
    assert (declared["name"], declared["dtype"]) == ("x:0", "uint8")
    x = pixels(2, 3, 7, 3)
    ((found,),), _ = run_model("e", [{"x:0": x}], "--device", device)
    normal = (x - f32([120, 110, 100.5])[:, None, None]) * 0.02
    np.testing.assert_allclose(found, conv(normal, WEIGHTS, pad=1), atol=1e-4)


def test_a_branch_sees_the_converted_input(device, run_model, tmp_path):
    g = Graph()
    x = g.input("x", [2, 5, 3])
    then, otherwise = Graph(g), Graph(g)
    branches = {"then_branch": then.graph(then.Neg(x)), "else_branch": otherwise.graph(otherwise.Identity(x))}
    model = save(tmp_path, g.model(g.If(g.input("negate", [], bool), **branches)))
    given = pixels(2, 5, 3)
    feeds = [{"x": given, "negate": np.array(flag)} for flag in (True, False)]
    outputs, _ = run_model(model, feeds, "--device", device, "--input-type", "x:uint8", "--input-scale", "x:1,2,4")
    assert [found.tolist() for (found,) in outputs] == [(given * f32([1, 2, 4]) * s).tolist() for s in (-1, 1)]


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        (["--input-mean", "1,2"], 1, ["x:0", "2 numbers"]),
        (["--input-type", "y:uint8"], 1, ['"y"', '"x:0"']),
        (["--input-type", "x:0:byte"], 2, ["--input-type", "uint8"]),
        (["--input-scale", "1/255"], 2, ["--input-scale"]),
    ],
)
def test_a_wrong_conversion_is_refused(flags, status, words, convolution, planish):
    message = planish("build", convolution, "-o", "e", *flags, status=status).stderr
    assert all(word in message for word in words), message


def test_integers_and_outputs_can_have_other_types(planish, run_model, device, tmp_path):
    text = """<ir_version: 8, opset_import: ["" : 13]>
        g (int64[2] ids) => (int64[2] twice, int64[2] square) { twice = Add(ids, ids) square = Mul(twice, twice) }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "m.onnx")
    flags = ("--input-type", "int32", "--output-type", "twice:uint8", "--device", device, "--no-tune")
    ((twice, square),), _ = run_model("m.onnx", [{"ids": np.int32([2**24 + 1, 3])}], *flags)
    assert (twice.dtype, twice.tolist(), square.tolist()) == (np.uint8, [2, 6], [(2**25 + 2) ** 2, 36])
    assert 'no output "y"' in planish("bench", "m.onnx", "--output-type", "y:int32", status=1).stderr


def decoder(g):
    """Its mask is as long as its cache and its new tokens together."""
    new = g.Reshape(g.input("ids", ["batch", "new"]), [0, 1, -1, 1])
    keys = g.Concat(g.input("cache", ["batch", 1, "past", 1]), new, axis=2)
    return g.Add(g.Squeeze(keys, [1, 3]), g.input("mask", ["batch", "total"]))


def masked_image(g):
    image = g.Conv(g.input("x", ["n", 3, "h", "w"]), WEIGHTS, pads=[1] * 4)
    return g.Mul(image, g.Unsqueeze(g.input("mask", ["n", "h", "w"]), [1]))


@pytest.mark.parametrize(
    ("make", "shapes"),
    [
        (decoder, [[1, 128], [1, 1, 128, 1], [1, 256]]),
        (masked_image, [[1, 3, 640, 640], [1, 640, 640]]),
        (lambda g: g.MatMul(g.input("x", ["n", "features"]), noise(37, 2)), [[1, 37]]),
        (lambda g: g.Conv(g.input("x", ["n", "c", "h", "w"]), noise(2, 5, 1, 1)), [[1, 5, 224, 224]]),
        (lambda g: g.Reshape(g.input("x", [1, 3, "h", "w"]), [3, 176 * 176]), [[1, 3, 176, 176]]),
    ],
)
def test_a_valid_shape_is_found_without_flags(make, shapes, planish, tmp_path):
    g = Graph()
    report = json.loads(planish("build", save(tmp_path, g.model(make(g))), "-o", "e", "--no-tune", "--json").stdout)
    assert [x["shape"] for x in report["inputs"]] == shapes


def down_and_up(g, x, stride, kernel):
    small = g.Conv(x, noise(3, 3, kernel, kernel), strides=[stride] * 2)
    return g.Add(x, g.ConvTranspose(small, noise(3, 3, kernel, kernel), strides=[stride] * 2))


@pytest.mark.parametrize(
    ("make", "advice"),
    [
        (lambda g, x: down_and_up(g, x, 14, 14), '"x" [1,3,98,98] or "x" [1,3,112,112]'),
        (lambda g, x: down_and_up(g, x, 16, 1), '"x" [1,3,97,97] or "x" [1,3,113,113]'),
        (lambda g, x: g.Reshape(x, [1, 3 * 299 * 299]), 'the model takes "x" [1,3,299,299]'),
    ],
)
def test_an_invalid_shape_gets_valid_ones(make, advice, planish, tmp_path):
    g = Graph()
    model = save(tmp_path, g.model(make(g, g.input("x", [1, "c", "h", "w"]))))
    assert advice in planish("build", model, "-o", "e", "--shape", "1x3x100x100", status=1).stderr


def test_a_file_of_another_type_names_the_flag(convolution, planish, tmp_path):
    np.save(tmp_path / "x.npy", pixels(1, 3, 4, 4))
    message = planish("run", convolution, "--input", "x.npy", "--output-dir", "out", status=1).stderr
    assert "--input-type x:0:uint8" in message
