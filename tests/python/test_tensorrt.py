"""`python -m planish.compat`: the modules tensorrt and onnx_tensorrt, under scripts that were written for NVIDIA's."""

import json
import os
import subprocess
import sys
from fnmatch import fnmatchcase
from pathlib import Path

import onnx
import pytest

from cases.models import noise
from test_onnx_suite import EXCLUDED, folders_of
from tiny_detector import strided_detector

HERE = Path(__file__).parent


@pytest.fixture
def python(tmp_path):
    def run(*arguments, device="cpu", status=0, input=""):
        env = os.environ | {"PYTHONPATH": f"{os.environ['PYTHONPATH']}:{HERE}:{HERE.parent}"}
        env |= {"CUDA_VISIBLE_DEVICES": ""} if device == "cpu" else {}
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(command, cwd=tmp_path, env=env, input=input, capture_output=True, text=True, timeout=1800)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run


@pytest.fixture
def compat(python, tmp_path):
    """Runs a script, given as a path or as its text."""

    def run(script, *arguments, api=10, **options):
        if isinstance(script, str):
            (tmp_path / "script.py").write_text(script)
            script = "script.py"
        return python("-m", "planish.compat", "--api", api, script, *arguments, **options)

    return run


@pytest.mark.parametrize(
    ("script", "api"),
    [
        ("yolov5_v6", 8),
        ("yolov5_and_ultralytics_dynamic", 8),
        ("yolov5_and_ultralytics_dynamic", 10),
        ("ultralytics_static", 10),
        ("yolov7", 8),
        ("yolov7", 10),
        ("pycuda", 8),
        ("refitting", 10),
        ("timing_cache", 10),
        ("integers_and_shapes_from_data", 8),
        ("integers_and_shapes_from_data", 10),
        ("calibrates", 10),
        ("failures", 10),
    ],
)
def test_a_script(compat, device, script, api):
    done = compat(HERE / "tensorrt_scripts.py", device, script, api=api, device=device)
    assert ("Planish runs on the CPU" in done.stdout + done.stderr) == (device == "cpu")


@pytest.mark.parametrize(("api", "version"), [(8, "8.6.1"), (10, "10.9.0.34")])
def test_the_script_and_its_children_find_an_installed_tensorrt(compat, api, version):
    script = """
import importlib.metadata, subprocess, sys, tensorrt
print(__name__, sys.argv, tensorrt.__version__, importlib.metadata.version("tensorrt"), flush=True)
child = "import planish.compat; planish.compat.install(); import tensorrt.tensorrt as t; print(t.__version__)"
subprocess.run([sys.executable, "-c", child])
subprocess.run([sys.executable, "-m", "pip", "install", "--no-index", "--dry-run", "tensorrt", "nvidia-tensorrt"])
subprocess.run("trtexec --help", shell=True)
sys.exit(7)
"""
    first, second, rest = compat(script, "--api", "--", "a b", api=api, status=7).stdout.split("\n", 2)
    assert (first, second) == (f"__main__ ['script.py', '--api', '--', 'a b'] {version} {version}", version)
    assert rest.count("Requirement already satisfied") == 2 and "Builds and times a Planish engine" in rest


def test_nothing_stands_in_until_it_is_installed(python):
    script = """
import importlib.util, planish.compat
assert importlib.util.find_spec("tensorrt") is None
planish.compat.install(api=8)
import tensorrt
print(tensorrt.__version__)
planish.compat.install(api=10)
"""
    done = python("-c", script, status=1)
    assert done.stdout == "8.6.1\n" and "before anything imports tensorrt" in done.stderr
    assert "no script or program missing.py" in python("-m", "planish.compat", "missing.py", status=2).stderr


def test_a_folder_does_not_hide_the_program_of_its_name(python, tmp_path):
    (tmp_path / "echo").mkdir()
    assert python("-m", "planish.compat", "echo", "a b").stdout == "a b\n"


def test_the_onnx_backend(compat, device, tmp_path):
    onnx.save(strided_detector(), tmp_path / "m.onnx")
    script = """
import numpy as np, onnx, pytest
import onnx_tensorrt.backend as backend
from tiny_detector import expected_of, picture

model = onnx.load("m.onnx")
engine = backend.prepare(model, device="CUDA:0", serialize_engine=True, verbose=True, tune=False)
for x in picture(1, 8, 8), picture(2, 16, 4):
    outputs = engine.run(x)
    assert outputs[0] is outputs["output0"] and type(outputs).__name__ == "Outputs"
    np.testing.assert_allclose(outputs[0], expected_of(x), atol=1e-5)
(total,) = backend.run_node(onnx.helper.make_node("Add", ["a", "b"], ["c"]), [np.int64([2**40]), np.int64(1)])
assert total.tolist() == [2**40 + 1]
model.graph.node[2].op_type = "Novel"
with pytest.raises(RuntimeError, match="^While parsing node number 2:"):
    backend.run_model(model, [x])
assert backend.supports_device("CUDA:1") and not backend.supports_device("CPU")
"""
    assert compat(script, device=device).stdout.count("planish.Engine") == 1  # It builds once.


def roberta_of_opset_11(width=32, heads=2):
    """One layer, as PyTorch exported it then: positions by CumSum, and LayerNorm and GELU in pieces."""
    weights = {"words": (50, width), "places": (40, width), "scale": (width,), "shift": (width,)}
    weights |= dict.fromkeys(("wq", "wk", "wv", "wo", "up", "down"), (width, width))

    def norm(x, y):
        return f"""{y}_m = ReduceMean<axes = [-1]>({x}) {y}_d = Sub({x}, {y}_m) {y}_p = Pow({y}_d, two)
            {y}_v = ReduceMean<axes = [-1]>({y}_p) {y}_e = Add({y}_v, tiny) {y}_r = Sqrt({y}_e)
            {y}_n = Div({y}_d, {y}_r) {y}_s = Mul({y}_n, scale) {y} = Add({y}_s, shift)"""

    def head(y, perm):
        return f"{y}_l = MatMul(x, w{y}) {y}_r = Reshape({y}_l, split) {y} = Transpose<perm = {perm}>({y}_r)"

    model = onnx.parser.parse_model(f"""
        <ir_version: 6, opset_import: ["" : 11]>
        roberta (int64[batch, length] input_ids) => (float[batch, length, {width}] hidden)
        <int64 pad = {{1}}, float one = {{1}}, float two = {{2}}, float four = {{4}}, float root = {{1.4142135}},
         float tiny = {{1e-5}}, float low = {{-10000}}, int64[4] split = {{0, 0, {heads}, -1}},
         int64[3] join = {{0, 0, -1}}> {{
            padded = Equal(input_ids, pad) kept = Not(padded) keep = Cast<to = 7>(kept)
            count = CumSum(keep, pad) counted = Mul(count, keep) place = Add(counted, pad)
            a = Gather(words, input_ids) b = Gather(places, place) embedded = Add(a, b) {norm("embedded", "x")}
            hide = Cast<to = 1>(padded) wide = Unsqueeze<axes = [1, 2]>(hide) mask = Mul(wide, low)
            {head("q", [0, 2, 1, 3])} {head("k", [0, 2, 3, 1])} {head("v", [0, 2, 1, 3])}
            raw = MatMul(q, k) scaled = Div(raw, four) masked = Add(scaled, mask) odds = Softmax<axis = 3>(masked)
            mixed = MatMul(odds, v) turned = Transpose<perm = [0, 2, 1, 3]>(mixed) joined = Reshape(turned, join)
            out = MatMul(joined, wo) first = Add(out, x) {norm("first", "y")}
            u = MatMul(y, up) c = Div(u, root) d = Erf(c) e = Add(d, one) f = Mul(u, e) gelu = Div(f, two)
            g = MatMul(gelu, down) second = Add(g, y) {norm("second", "hidden")}
        }}""")
    for seed, (name, shape) in enumerate(weights.items()):
        model.graph.initializer.append(onnx.numpy_helper.from_array(noise(*shape, seed=seed) / 3, name))
    return model


def test_roberta_of_opset_11_goes_through_the_backend(compat, device, tmp_path):
    onnx.save(roberta_of_opset_11(), tmp_path / "m.onnx")
    script = """
import numpy as np, onnx, onnxruntime
import onnx_tensorrt.backend as backend

engine, session = backend.prepare(onnx.load("m.onnx"), tune=False), onnxruntime.InferenceSession("m.onnx")
for ids in np.int64([[0, 9, 31, 2, 1, 1], [0, 4, 5, 6, 7, 2]]), np.int64([range(2, 35)]):
    (expected,) = session.run(None, {"input_ids": ids})
    for given in ids, ids.astype(np.int32):
        np.testing.assert_allclose(engine.run(given).hidden, expected, atol=1e-5)
"""
    compat(script, device=device)


def test_the_node_tests_that_the_program_passes_pass_in_onnx_s_runner(compat, device):
    names = [one.name for one in folders_of("node") if not any(fnmatchcase(one.name, p) for p in EXCLUDED)]
    sample = names if device == "cpu" else names[::100]  # A GPU would compile kernels for each.
    done = compat(HERE / "tensorrt_backend_runner.py", device=device, input=" ".join(sample))
    assert json.loads(done.stdout) == {}
