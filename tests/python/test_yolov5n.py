"""A trained YOLOv5n, static and dynamic, against ONNX Runtime."""

import functools

import numpy as np
import pytest
from PIL import Image

from oracle import assert_agree, bound_for, session_of

SQUARE, UPRIGHT_PAIR = (1, 3, 640, 640), (2, 3, 640, 480)
SHAPES = {"static": [SQUARE], "dynamic": [SQUARE, UPRIGHT_PAIR]}
EACH_PRECISION = pytest.mark.parametrize("precision", ["fp32", "fp16"])
EACH_KIND = pytest.mark.parametrize("kind", SHAPES)


def model_of(zoo, kind):
    return zoo / f"yolov5n/yolov5n_{kind}.onnx"


@functools.cache
def feed_of(zoo, shape):
    """The photograph, stretched. The second of a batch is its mirror image."""
    batch, _, height, width = shape
    with Image.open(zoo / "images/bus.jpg") as image:
        pixels = np.asarray(image.resize((width, height)), np.float32).transpose(2, 0, 1) / 255
    return {"images": np.stack([pixels, pixels[..., ::-1]][:batch])}


@functools.cache
def expected_of(zoo, kind, shape):
    return session_of(model_of(zoo, kind)).run(None, feed_of(zoo, shape))


def parts(outputs):
    """The centres, the sizes, objectness and the classes count apart, or the first would hide the rest."""
    return [*np.split(outputs[0], [2, 4, 5], axis=2), *outputs[1:]]


@pytest.fixture
def check(zoo, run_model):
    """Runs a model or an engine at each shape, compares the outputs, and returns what `run --json` says."""

    def call(source, kind, shapes, precision, *flags, env=None):
        results, reports = run_model(source, [feed_of(zoo, shape) for shape in shapes], *flags, env=env)
        for shape, outputs, report in zip(shapes, results, reports, strict=True):
            assert_agree(
                parts(outputs), parts(expected_of(zoo, kind, shape)), bound_for(precision, report), f"at {shape}"
            )
        return reports

    return call


@EACH_KIND
@EACH_PRECISION
def test_from_the_file(kind, precision, device, zoo, check):
    reports = check(model_of(zoo, kind), kind, SHAPES[kind], precision, "--device", device, "--precision", precision)
    assert all(report["device"].startswith(device) for report in reports)


@EACH_KIND
@EACH_PRECISION
def test_an_engine_runs_each_shape_and_compiles_nothing(kind, precision, device, zoo, planish, check, tmp_path):
    planish("build", model_of(zoo, kind), "-o", "net.engine", "--device", device, "--precision", precision)
    # As on a machine that has only the driver. Each shape comes twice, since a GPU replays what it has seen before.
    bare = {"PLANISH_NVRTC": "none", "PLANISH_CACHE_DIR": tmp_path / "empty"}
    reports = check("net.engine", kind, SHAPES[kind] * 2, precision, "--device", device, env=bare)
    assert [report["compilations"] for report in reports] == [0] * len(reports)
    assert all(report["device"].startswith(device) for report in reports)
    if device == "cuda":
        assert {report["precision"] for report in reports} == {precision}


@EACH_KIND
@EACH_PRECISION
def test_an_engine_built_on_the_gpu_runs_on_the_cpu(kind, precision, gpu, zoo, planish, check):
    planish("build", model_of(zoo, kind), "-o", "net.engine", "--device", "cuda", "--precision", precision)
    reports = check("net.engine", kind, SHAPES[kind], precision, "--device", "cpu")
    assert {report["device"] for report in reports} == {"cpu"}
