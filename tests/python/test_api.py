"""The Python module, and through it the C and C++ APIs, on host arrays."""

import ctypes
import json
import logging
import os
import re
import signal
import subprocess
import sys
import threading
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

import oracle
import test_heads as heads
from api_models import ADD, convolutions, model, noise, positives
from conftest import ROOT
from test_plugins import compiled

planish = pytest.importorskip("planish", reason="the Python module was not built for this interpreter")
SHAPES = ROOT / "examples/shapes.onnx"
PICTURE = ROOT / "examples/shapes.png"


def load(source, device="cpu", **options):
    return planish.load(source, device=device, **{"tune": False, "threads": 1} | options)


def test_built_saved_and_loaded_engines_agree_with_onnx_runtime(device, tmp_path):
    profile = {"x": ((1, 8, 6, 6), (2, 8, 6, 6), (4, 8, 6, 6))}
    path, x = tmp_path / "n\udcffet.engine", noise(3, 8, 6, 6)
    built = planish.build(convolutions(), path, device=device, profiles=[profile], tune=False)
    assert built.to_bytes() == path.read_bytes()
    wanted = oracle.session_of(convolutions()).run(None, {"x": x})
    for engine in (built, planish.load(path, device=device), planish.load(memoryview(built.to_bytes()), device=device)):
        assert engine.inputs == (("x", "float32", (-1, 8, 6, 6)),)
        assert engine.outputs == (("y", "float32", (-1, 8, 4, 4)),)
        assert engine.report["profiles"][0]["max"] == {"x": [4, 8, 6, 6]}
        assert [layer.op for layer in engine.layers].count("Conv") == 2
        oracle.assert_agree([engine.run({"x": x})["y"]], wanted, 1e-4, device)
        with pytest.raises(planish.Error, match=r"takes float32\[1\.\.4,8,6,6\]"):
            engine.run(noise(5, 8, 6, 6))


def test_the_library_finds_its_tuning_worker(caplog, monkeypatch, tmp_path):
    monkeypatch.setenv("PLANISH_CACHE_DIR", str(tmp_path))
    stages = []
    options = {
        "tune": "quick",
        "timing_cache": tmp_path / "net.timings",
        "progress": lambda *given: stages.append(given),
    }
    assert load(SHAPES, **options).report["tactics_timed"] > 0
    assert stages and not caplog.records
    assert "planish-timings" in (tmp_path / "net.timings").read_text()


def test_a_callback_and_ctrl_c_stop_a_build(monkeypatch, tmp_path):
    monkeypatch.setenv("PLANISH_CACHE_DIR", str(tmp_path))
    with pytest.raises(ZeroDivisionError):
        load(SHAPES, tune=True, progress=lambda *_: 1 / 0)
    seen = []
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell has its background jobs ignore it.

    def interrupt(stage, done, total):
        seen.append(done)
        if len(seen) == 1:
            threading.Timer(0.01, os.kill, [os.getpid(), signal.SIGINT]).start()

    with pytest.raises(KeyboardInterrupt):
        planish.build(SHAPES, tmp_path / "stopped.engine", device="cpu", tune="exhaustive", progress=interrupt)
    assert not (tmp_path / "stopped.engine").exists()


def test_notices_are_logged(caplog):
    load(ADD, precision="tf32")
    assert [(r.name, r.levelno) for r in caplog.records if "no tf32" in r.message] == [("planish", logging.WARNING)]


def test_any_layout_is_read_correctly(device):
    engine, base = load(ADD, device), noise(6, 8)
    unaligned = np.frombuffer(b"." + base.tobytes(), np.float32, offset=1).reshape(6, 8)
    layouts = [base.T, base[::-1, ::2], np.broadcast_to(base[0], (3, 8)), unaligned, base.astype(">f4"), base[:0]]
    for a in layouts:
        found = engine.run({"b": a, "a": a})
        np.testing.assert_array_equal(found["sum"], a + a)
        np.testing.assert_array_equal(found["neg"], -a)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "int64", "uint64", "float16", "double", "bfloat16"])
def test_every_type_passes_through(dtype):
    engine = load(
        model(f"({dtype}[2,1] x, {dtype} s) => ({dtype} y, {dtype} t) {{ y = Transpose(x) \n t = Identity(s) }}")
    )
    x = np.array([[1], [0]]).astype(dtype)
    y, t = engine.run([x, x[0, 0]]).values()
    assert (y.dtype, y.tolist(), t.shape, t.item()) == (x.dtype, [[1, 0]], (), 1)


def test_a_model_may_have_no_inputs():
    assert load(model("() => (float y) { y = Constant <value = float {3}> () }")).run() == {"y": 3}


def test_a_later_run_leaves_a_result_alone(device):
    for source, runs in ((ADD, [[noise(4, 4, seed=i)] * 2 for i in range(4)]), (positives("k"), noise(4, 1, 30))):
        engine = load(source, device)
        held = [(result, result.copy()) for run in runs for result in engine.run(list(run)).values()]
        del engine
        for result, copy in held:
            np.testing.assert_array_equal(result, copy)


def test_mistakes_are_explained(tmp_path):
    engine, a = load(ADD), noise(2, 2)
    used = engine.context()
    used.run([a, a])
    cases = [
        (lambda: engine.run({"a": a, "c": a}), r"takes the inputs \['a', 'b'\], and got \['a', 'c'\]"),
        (lambda: engine.run(a), "takes 2 input"),
        (lambda: engine.run([a, a.astype(float)]), 'input "b".*convert it to float32'),
        (lambda: engine.run([a, a.astype(complex)]), 'input "b".*complex128'),
        (lambda: engine.run([a, np.array(["text"])]), 'cannot read input "b"'),
        (lambda: engine.context().enqueue([1, 2, 3, 4]), "set_shapes"),
        (lambda: used.output("sum"), "call enqueue"),
        (lambda: engine.detect(PICTURE), "picture|image"),
        (lambda: planish.load(tmp_path / "absent.onnx"), "absent.onnx: No such file"),
        (lambda: planish.load(b""), "the model in memory"),
        (lambda: planish.load(engine.to_bytes()[:-9]), "truncated"),
        (lambda: planish.Model(model("(float x) => (float y) { y = Unheard(x) }")), "Unheard"),
        (lambda: engine.save(tmp_path / "absent/a.engine"), "absent/a.engine"),
    ]
    for call, message in cases:
        with pytest.raises(planish.Error, match=message):
            call()
    for options, message in [
        ({"precision": "fp12"}, "fp32, tf32"),
        ({"precison": "fp16"}, "The options are: .*precision"),
        ({"precision": np.float16}, "fp32, tf32"),
        ({"profiles": {"a": [(1, 1)] * 3}}, "is a list"),
        ({"timing_cache": f"{tmp_path}/a\0b"}, "null byte"),
    ]:
        with pytest.raises(ValueError, match=message):
            planish.load(ADD, **options)
    with pytest.raises(TypeError, match=r"an engine's \.model"):
        planish.Detector(engine)
    np.testing.assert_array_equal(engine.run([a, a])["neg"], -a)


def test_an_engine_never_replaces_its_model(tmp_path):
    path, data, saved = tmp_path / "net.onnx", tmp_path / "net.data", tmp_path / "net.engine"
    onnx.save(onnx.load_from_string(convolutions()), path, save_as_external_data=True, location=data.name)
    before = path.read_bytes(), data.read_bytes()
    refitted = load(path).refit({"w": noise(8, 8, 3, 3)})
    for attempt in (lambda: planish.build(path, path, device="cpu", tune=False), lambda: refitted.save(data)):
        with pytest.raises(planish.Error, match="a file of the model itself"):
            attempt()
    assert (path.read_bytes(), data.read_bytes()) == before
    refitted.save(saved)
    planish.build(saved, saved, device="cpu", tune=False)
    assert load(saved).inputs == refitted.inputs


def test_bytes_find_their_external_data(tmp_path):
    path = tmp_path / "net.onnx"
    onnx.save(onnx.load_from_string(convolutions()), path, save_as_external_data=True, location="net.data")
    np.testing.assert_array_equal(planish.Model(path.read_bytes(), path=path).weight("w"), noise(8, 8, 3, 3, seed=1))


def test_refitting_gives_another_engine_with_the_same_tactics(device):
    engine, w, x = (
        planish.load(load(convolutions(), device).to_bytes(), device=device),
        noise(8, 8, 3, 3),
        noise(1, 8, 6, 6),
    )
    assert engine.model.weights["w"] == ("w", "float32", (8, 8, 3, 3))
    refitted = engine.refit({"w": w})
    assert (refitted.layers, refitted.device) == (engine.layers, engine.device)
    for found, source in (
        (planish.load(refitted.to_bytes(), device=device), convolutions(w)),
        (engine, convolutions()),
    ):
        oracle.assert_agree([found.run(x)["y"]], oracle.session_of(source).run(None, {"x": x}), 1e-4, device)
    for weights, message in [({"u": w}, 'no weight "u"'), ({"w": w[:4]}, r"cannot be replaced by float32\[4,")]:
        with pytest.raises(planish.Error, match=message):
            engine.refit(weights)


def test_detect_takes_paths_and_pixels_as_the_program_does(program):
    engine, pixels = load(SHAPES), np.asarray(Image.open(PICTURE).convert("RGB"))
    line = subprocess.check_output([program, "detect", SHAPES, PICTURE, "--json", "--no-tune", "--device", "cpu"])
    wanted = json.loads(line)["detections"]
    batch = planish.Detector(engine.model).detect_batch([PICTURE, pixels[:100], pixels])
    for found in (engine.detect(PICTURE), engine.detect(pixels[..., ::-1], bgr=True), batch[0], batch[2]):
        assert [(x.label, x.class_id) for x in found] == [(x["label"], x["class"]) for x in wanted] != []
        np.testing.assert_allclose([x.box for x in found], [x["box"] for x in wanted], atol=0.1)
    assert len(engine.detect(pixels, max_detections=2)) == 2
    with pytest.raises(planish.Error, match=r"uint8\[height,width,3\]"):
        engine.detect(pixels[..., 0])
    with pytest.raises(TypeError, match="takes a list"):
        planish.Detector(engine.model).detect_batch(str(PICTURE))


def test_masks_key_points_and_oriented_boxes(tmp_path):
    def best(network):
        detector = planish.Detector(network.save(tmp_path / "net.onnx"), device="cpu", tune=False)
        return detector.detect(np.zeros((64, 128, 3), np.uint8))[0]

    pose = best(heads.yolov8(np.float32([[12, 22, 0.5, 70, 30, 0.25]] * 4), task="pose", kpt_shape="[2, 3]"))
    assert (pose.keypoints.tolist(), pose.mask, pose.oriented) == ([[24, 12, 0.5], [128, 28, 0.25]], None, None)
    bar = heads.padded([[32, 32, 60, 4, 0.9, 0.5]], len(heads.CELLS)).mT.copy()
    assert best(heads.Network(task="obb").gives(output0=bar)).oriented == pytest.approx([64, 32, 120, 8, 0.5], abs=1e-3)
    prototypes = np.full((1, 2, 16, 16), -1, np.float32)
    prototypes[0, 0, :, :4] = 1
    found = best(heads.yolov8(np.eye(4, 2)).gives(output1=prototypes))
    pixels = np.argwhere(found.mask)[:, ::-1] + found.mask_origin
    assert (pixels.min(0).tolist(), pixels.max(0).tolist(), len(pixels)) == ([20, 8], [31, 47], 12 * 40)


def test_a_darknet_cfg_takes_its_weights(tmp_path):
    (tmp_path / "net.cfg").write_text("[net]\nwidth=2\nheight=2\nchannels=1\n[convolutional]\nactivation=linear\n")
    (tmp_path / "best").write_bytes(np.int32([0, 2, 0, 0, 0]).tobytes() + np.float32([1, 3]).tobytes())
    x = noise(1, 1, 2, 2)
    (y,) = load(tmp_path / "net.cfg", weights=tmp_path / "best").run(x).values()
    np.testing.assert_allclose(y, 3 * x + 1, atol=1e-6)


def test_a_plugin_is_loaded_before_its_model(tmp_path):
    library = compiled(tmp_path / "swiglu.so", "c++", "-fPIC", "-x", "c++", ROOT / "examples/plugin/swiglu.cu")
    source = model("(float[1,2] x) => (float[1,1] y) { y = com.example.SwiGLU(x) }")
    assert load(source, plugin=library).run(np.float32([[20, 20]]))["y"].item() == pytest.approx(400)


def test_a_child_of_fork_can_run_while_other_threads_were_planning():
    engine, stop = load(convolutions(), threads=2), threading.Event()
    x = noise(3, 8, 6, 6)
    wanted = engine.run(x)["y"]

    def keep_planning():
        while not stop.is_set():
            for batch in range(1, 40):
                engine.run(noise(batch, 8, 6, 6))

    thread = threading.Thread(target=keep_planning)
    thread.start()
    try:
        for _ in range(10):
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                child = os.fork()
            if child == 0:
                signal.alarm(30)
                os._exit(int(not np.allclose(engine.run(x)["y"], wanted)))
            assert os.waitpid(child, 0)[1] == 0
    finally:
        stop.set()
        thread.join()


def test_python_exits_cleanly_while_daemon_threads_run(tmp_path):
    (tmp_path / "net.onnx").write_bytes(convolutions())
    script = """
import threading, time, numpy, planish
engine = planish.load("net.onnx", device="cpu", tune=False, threads=2)
started = threading.Semaphore(0)
def work():
    x = numpy.zeros((64, 8, 6, 6), "float32")
    started.release()
    while True:
        engine.run(x)
class Slow:  # Keeps the exit going until the threads have asked for the GIL.
    def __del__(self, sleep=time.sleep):
        sleep(0.3)
import sys; sys.modules["slow"] = Slow()
for _ in range(3):
    threading.Thread(target=work, daemon=True).start()
    started.acquire()
time.sleep(0.1)
"""
    env = os.environ | {"PYTHONPATH": str(Path(planish.__file__).parents[1])}
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=env, capture_output=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, b"")


def test_a_run_releases_the_gil():
    """With switching off, and no other call that releases it, only that lets this thread see the other one running."""
    engine = load(model("(float[500,500] x) => (float y) { y = MatMul(x, x) }"))
    context, x, y = planish._core.Context(engine._core), noise(500, 500), noise(500, 500)
    context.set_inputs([planish._core.View(x)])
    outputs, runs, interval = [planish._core.View(y)], [], sys.getswitchinterval()
    thread = threading.Thread(target=lambda: runs.extend(context.run(outputs, None) for _ in range(30)))
    sys.setswitchinterval(1000)
    thread.start()
    seen = len(runs)
    sys.setswitchinterval(interval)
    thread.join()
    assert seen < len(runs) == 30


def test_the_library_exports_only_the_c_api_and_survives_null(program):
    path = program.parents[1] / "lib/libplanish.so"
    exported = set(subprocess.check_output(["nm", "-D", "--defined-only", "-j", path], text=True).split())
    headers = "".join((ROOT / "include/planish" / name).read_text() for name in ("planish.h", "graph.h"))
    assert exported == set(re.findall(r"\b(planish_\w+)\(", headers))
    library = ctypes.CDLL(path)
    library.planish_last_error.restype = ctypes.c_char_p
    for name in re.findall(r"^PlanishStatus (\w+)", headers, re.MULTILINE):
        assert getattr(library, name)(*[None] * 5) == 2, name
        assert b"is null" in library.planish_last_error()
