"""INT8: calibration, its caches, quantised models and the accuracy budget."""

import json

import numpy as np
import onnx
import pytest

from cases.models import Graph, f32, noise
from oracle import relative_error, session_of
from test_detect import MODEL, PICTURE
from test_eval import label_lines, write

SHAPE = (1, 8, 12, 12)
INT8 = ("--precision", "int8", "--no-tune")


def network(stored=lambda g, x: x, weights=lambda g, w: w, outlier=1):
    """With what must stay in integers between convolutions: a residual, pooling, upsampling and a Concat."""
    g = Graph()

    def conv(x, name, channels, kernel, gains=1):
        w = noise(16, channels, kernel, kernel, seed=len(g.nodes)) / f32(kernel * channels**0.5) * f32(gains)
        return g.Conv(x, weights(g, w), noise(16) / 4, pads=[kernel // 2] * 4, name=name)

    gains = np.where(np.arange(16) == 0, outlier, 1)
    first = stored(g, g.Relu(conv(stored(g, g.input("x", SHAPE)), "first", 8, 3)))
    block = stored(g, g.Add(g.LeakyRelu(conv(first, "block", 16, 3)), first))
    pooled = stored(g, g.MaxPool(block, kernel_shape=[2, 2], strides=[2, 2]))
    wide = stored(g, g.Resize(pooled, "", f32([1, 1, 2, 2])))
    joined = conv(stored(g, g.Concat(wide, first, axis=1)), "joined", 32, 1, gains[:, None, None, None])
    return g.model(conv(stored(g, g.Relu(joined)), "last", 16, 1, 1 / gains[:, None, None]))


@pytest.fixture
def samples(tmp_path):
    onnx.save(network(), tmp_path / "net.onnx")
    (tmp_path / "samples").mkdir()
    arrays = [noise(*SHAPE, seed=seed) for seed in range(6)]
    for number, x in enumerate(arrays):
        np.save(tmp_path / f"samples/{number}.npy", x)
    return arrays


@pytest.fixture
def reported(planish, device):
    return lambda *arguments, **options: json.loads(planish(*arguments, "--device", device, "--json", **options).stdout)


@pytest.fixture
def build(reported):
    return lambda *flags, model="net.onnx": reported("build", model, "-o", "e", *INT8, *flags)


@pytest.fixture
def error_of(run_model, device, tmp_path):
    def error(x, model="e", device=device):
        (found,), _ = run_model(model, [{"x": x}], "--no-tune", "--device", device)
        return relative_error(found[0], session_of(tmp_path / "net.onnx").run(None, {"x": x})[0])

    return error


@pytest.fixture
def layers_of(reported):
    return lambda model: reported("bench", model, "--no-tune", "--runs", 1, "--profile")["layers"]


def assert_stays_in_integers(layers):
    assert [layer["int8"] for layer in layers if layer["op"] == "Conv"] == [True] * 4
    last = max(i for i, layer in enumerate(layers) if layer["op"] == "Conv")
    assert all("int8[" in layer["output"] and not layer["fallback"] for layer in layers[:last]), layers


@pytest.mark.parametrize("method", ["minmax", "percentile", "entropy", "mse"])
def test_each_method_gives_integers_throughout(method, samples, build, error_of, layers_of):
    build("--calib", "samples", "--calib-method", method)
    assert_stays_in_integers(layers_of("e"))
    assert 1e-3 < error_of(samples[0]) < 0.05


def test_an_engine_runs_on_each_instruction_set(samples, build, error_of, monkeypatch):
    build("--calib", "samples")
    for isa in "amx", "avx2", "baseline":
        monkeypatch.setenv("PLANISH_CPU_ISA", isa)
        assert error_of(samples[0], device="cpu") < 0.05


def test_tensors_calibrate_alike_however_they_are_stored(samples, build, tmp_path):
    np.save(tmp_path / "stacked.npy", np.concatenate(samples))
    np.savez(tmp_path / "plain.npz", x=np.concatenate(samples))
    np.savez_compressed(tmp_path / "packed.npz", np.concatenate(samples))
    caches = set()
    for source in "samples", "x=stacked.npy", "plain.npz", "packed.npz":
        build("--calib", source, "--calib-method", "minmax", "--calib-cache", "c")
        caches.add((tmp_path / "c").read_text())
    (cache,) = caches
    header, *lines = cache.splitlines()
    scale = np.uint32(int(dict(line.split(": ") for line in lines)["x"], 16)).view("f")
    assert header.endswith("-MinMaxCalibration") and scale == pytest.approx(np.abs(samples).max() / 127, rel=1e-3)


def test_a_cache_reads_as_people_save_it(samples, build, error_of, tmp_path):
    build("--calib", "samples", "--calib-cache", "c")
    clean = (tmp_path / "c").read_text()
    errors = set()
    edited = clean.replace("\n", " \r\n\r\n") + "(Unnamed Layer* 4) [Shuffle]_output: 3f"
    for data in clean.encode(), edited.encode("utf-8-sig"):
        (tmp_path / "c").write_bytes(data)
        assert build("--calib-cache", "c")["int8_count"] == 4
        errors.add(error_of(samples[0]))
    assert len(errors) == 1 and errors.pop() < 0.05


def test_a_cache_that_lacks_layers_says_which(samples, build, planish, tmp_path):
    build("--calib", "samples", "--calib-cache", "c")
    command = ("build", "net.onnx", "-o", "e", *INT8, "--device", "cpu", "--calib-cache", "c")
    assert "no scale" not in planish(*command).stderr
    lines = (tmp_path / "c").read_text().splitlines(keepends=True)
    (tmp_path / "c").write_text("".join(line for line in lines if not line.startswith("x:")))
    assert 'no scale for 1 of 4 layers, which stay in floating point; the first is "first"' in planish(*command).stderr


@pytest.mark.parametrize("calibrated", [1, 5])
def test_the_same_layers_are_in_integers_at_every_batch(calibrated, build, reported, tmp_path):
    g = Graph()
    pooled = g.GlobalAveragePool(g.Relu(g.Conv(g.input("x", ["n", 8, 6, 6]), noise(16, 8, 3, 3))))
    onnx.save(g.model(g.Gemm(g.Flatten(pooled), noise(16, 24))), tmp_path / "net.onnx")
    np.save(tmp_path / "x.npy", noise(calibrated, 8, 6, 6))
    build("--calib", "x.npy")
    for batch in 1, 5:
        assert reported("bench", "e", "--no-tune", "--runs", 1, "--shape", f"{batch}x8x6x6")["int8_count"] == 2


def test_a_folder_of_single_arrays_cannot_feed_several_inputs(samples, planish, tmp_path):
    g = Graph()
    onnx.save(
        g.model(g.Conv(g.Add(g.input("x", SHAPE), g.input("y", SHAPE)), noise(8, 8, 1, 1))), tmp_path / "two.onnx"
    )
    assert "np.savez" in planish("build", "two.onnx", "-o", "e", *INT8, "--calib", "samples", status=1).stderr


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        ((), 1, "--calib DIR"),
        (("--calib", "empty"), 1, "empty"),
        (("--calib", "wrong.npy"), 1, "wrong.npy"),
        (("--calib", "zeros.npz"), 1, 'no array "x"'),
        (("--calib-cache", "other"), 1, "no scale for any tensor"),
        (("--calib-cache", "ends"), 1, "none of this model's 4 layers"),
        (("--calib", "mistyped"), 1, 'no file or folder "mistyped"'),
        (("--calib", PICTURE), 1, "in .npy or .npz files"),
        (("--calib-cache", "broken"), 1, "x: 0.0078"),
        (("--calib", "samples", "--calib-cache", "net.onnx"), 1, "will not replace"),
        (("--calib", "one.npy"), 1, "[8,12,12]"),
        (("--calib", "samples", "--calib-cache", "./e"), 2, "the same file"),
        (("--calib-method", "mse"), 2, "--calib"),
        (("--calib", "samples", "--max-map-drop", 0.01), 2, "--eval"),
    ],
)
def test_what_cannot_calibrate_is_refused(flags, status, cause, samples, planish, tmp_path):
    (tmp_path / "empty").mkdir()
    np.save(tmp_path / "wrong.npy", noise(3, 5))
    np.save(tmp_path / "one.npy", samples[0][0])
    np.savez(tmp_path / "zeros.npz", a=np.zeros(SHAPE, "f"), b=np.zeros(SHAPE, "f"))
    write(tmp_path, {"other": "TRT-8601-MinMax\ny: 3c010204\n", "broken": "TRT-8601-MinMax\nx: 0.0078\n"})
    write(tmp_path, {"ends": f"TRT-8601-MinMax\n{network().graph.output[0].name}: 3c010204\n"})
    assert cause in planish("build", "net.onnx", "-o", "e", *INT8, *flags, status=status).stderr
    assert not (tmp_path / "e").exists() and onnx.load(tmp_path / "net.onnx")


@pytest.mark.parametrize("zero", [np.int8(0), np.uint8(128), np.uint8(99)], ids=str)
def test_a_quantised_model_runs_on_integers_unasked(zero, error_of, layers_of, tmp_path):
    def stored(g, x):
        return g.DequantizeLinear(g.QuantizeLinear(x, f32(0.02), zero), f32(0.02), zero)

    def weights(g, w):
        scales = np.abs(w).max((1, 2, 3)) / f32(127)
        return g.DequantizeLinear(np.int8(np.rint(w / scales[:, None, None, None])), scales, axis=0)

    onnx.save(network(stored, weights), tmp_path / "net.onnx")
    assert_stays_in_integers(layers_of("net.onnx"))
    assert error_of(noise(*SHAPE), model="net.onnx") < 3e-3  # Ties may fall either way.


def test_weights_that_int8_cannot_hold_leave_no_layer_that_only_rounds(device, error_of, layers_of, tmp_path):
    def stored(g, x):
        return g.DequantizeLinear(g.QuantizeLinear(x, f32(0.02), np.uint8(99)), f32(0.02), np.uint8(99))

    g = Graph()
    x = g.input("x", SHAPE)
    for groups, kernel in (1, 1), (8, 3), (1, 3):
        x = stored(g, g.Relu(g.Conv(x, noise(8, 8 // groups, kernel, kernel) / 4, group=groups)))
    onnx.save(g.model(stored(g, g.MaxPool(x, kernel_shape=[2, 2]))), tmp_path / "net.onnx")
    assert error_of(noise(*SHAPE), model="net.onnx") < 3e-3
    if device == "cpu":
        assert "Conv Conv Conv Pool" in " ".join(layer["op"] for layer in layers_of("net.onnx"))


def test_convolutions_along_one_axis_are_calibrated(build, error_of, tmp_path):
    g = Graph()
    hidden = g.Relu(g.Conv(g.input("x", [1, 16, 40]), noise(16, 16, 3) / 7))
    onnx.save(g.model(g.Conv(hidden, noise(8, 16, 3) / 7)), tmp_path / "net.onnx")
    np.save(tmp_path / "x.npy", noise(1, 16, 40))
    assert build("--calib", "x=x.npy")["int8_count"] == 2
    assert error_of(noise(1, 16, 40)) < 0.05


def test_a_bound_on_the_error_lifts_just_the_sensitive_layer(samples, build, error_of, reported, tmp_path):
    onnx.save(network(outlier=300), tmp_path / "net.onnx")
    build("--calib", "samples")
    assert error_of(samples[0]) > 0.1
    (finding,) = reported("verify", "e", "--input", "x=samples/0.npy", status=1)["findings"]
    assert finding["cause"] == "quantization" and "last" in finding["nodes"]

    report = build("--calib", "samples", "--max-error", 0.05)
    assert [layer["nodes"] for layer in report["budget"]["lifted"]] == [["last"]] and report["int8_count"] == 3
    assert max(map(error_of, samples)) == pytest.approx(report["budget"]["error"], rel=1e-3)


def test_only_the_result_of_a_budget_must_be_tuned(samples, planish):
    flags = ("build", "net.onnx", "-o", "e", "--device", "cpu", "--precision", "int8", "--calib", "samples")
    planish(*flags, "--max-error", 0.5)
    assert "0 tactics timed" in planish(*flags, "--max-error", 0.5, "--require-tuned").stdout


def test_a_budget_reports_the_map_that_eval_gives(build, reported, tmp_path):
    write(tmp_path, {"set/images/a.png": PICTURE, "set/labels/a.txt": label_lines()})
    budget = build("--calib", "set/images", "--max-map-drop", 0.01, "--eval", "set", model=MODEL)["budget"]
    scored = reported("eval", "e", "set", "--no-tune")
    assert scored["map50_95"] == pytest.approx(budget["map50_95"], abs=1e-4)
    assert budget["map50_95"] >= budget["fp32_map50_95"] - 0.01 > 0.5


def test_yolov5n_keeps_its_accuracy(zoo, build, reported, layers_of):
    build("--calib", zoo / "coco128/images/train2017", "--max-images", 32, model=zoo / "yolov5n/yolov5n_static.onnx")
    for model, least in ("e", 0.335), (zoo / "yolov5n/yolov5n_qdq_int8.onnx", 0.325):
        assert sum(not layer["int8"] for layer in layers_of(model) if layer["op"] == "Conv") <= 4
        assert reported("eval", model, zoo / "coco128", "--no-tune")["map50_95"] >= least
