"""Ops from a user's shared library: the example, and the probes of tests/plugins."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from cases.models import Graph, conv, f32, i64, noise, sigmoid
from oracle import BOUNDS, assert_agree

ROOT = Path(__file__).resolve().parents[2]
EXAMPLE = ROOT / "examples/plugin/swiglu.cu"


def compiled(library, *command):
    subprocess.run([*command, "-shared", "-I", ROOT / "include", "-o", library], check=True)
    return library


@pytest.fixture(scope="module")
def probes(tmp_path_factory):
    return compiled(tmp_path_factory.mktemp("probes") / "probes.so", "cc", "-fPIC", ROOT / "tests/plugins/probes.c")


def save(tmp_path, g, *outputs):
    onnx.save(g.model(*outputs), tmp_path / "net.onnx")
    return "net.onnx"


def test_the_example_runs_from_an_engine_at_any_shape(device, planish, run_model, tmp_path):
    if device == "cuda" and not shutil.which("nvcc"):
        pytest.skip("no nvcc")
    compiler = ["nvcc", "-Xcompiler", "-fPIC", "-arch=native"] if device == "cuda" else ["c++", "-fPIC", "-x", "c++"]
    flags = ("--plugin", compiled(tmp_path / "swiglu.so", *compiler, EXAMPLE).name, "--device", device)
    g, w = Graph(), noise(16, 24)
    y = g.SwiGLU(g.MatMul(g.input("x", ["n", 16]), w), domain="com.example", beta=1.5)
    built = planish("build", save(tmp_path, g, g.Neg(y)), "-o", "e", "--shape", "8x16", "--json", *flags)
    assert '"fallback_count":0' in built.stdout

    inputs = [noise(rows, 16, seed=seed) for seed, rows in enumerate((8, 8, 8, 301, 0))]
    outputs, _ = run_model("e", [{"x": x} for x in inputs], *flags)
    for x, found in zip(inputs, outputs, strict=True):
        a, b = np.split(x @ w, 2, -1)
        assert_agree(found, [-a * sigmoid(1.5 * a) * b], BOUNDS["fp32"], "SwiGLU")

    refusal = planish("bench", "e", "--device", device, status=1).stderr
    assert "com.example.SwiGLU" in refusal and "--plugin FILE" in refusal

    g = Graph()
    odd = save(tmp_path, g, g.SwiGLU(g.input("x", [2, 7]), domain="com.example", name="gate"))
    refusal = planish("bench", odd, *flags, status=1).stderr
    assert 'node "gate"' in refusal and "the last axis must be even, and is 7" in refusal


@pytest.mark.parametrize("op", ["Copy", "CpuCopy", "GpuCopy"])
@pytest.mark.parametrize(("precision", "dtype"), [("fp16", 1), ("fp32", 10)])
def test_operands_are_dense_and_in_their_own_types(device, op, precision, dtype, probes, run_model, tmp_path):
    """Between convolutions, which would have them channels-last and in another type. One copy is of a constant."""
    if (device, op) == ("cpu", "GpuCopy"):
        pytest.skip("the op needs a GPU")
    g, w, bias = Graph(), noise(8, 8, 1, 1), noise(8, 1, 1, seed=1)

    def copy(x):
        return g.Cast(getattr(g, op)(g.Cast(x, to=dtype), domain="test"), to=1)

    first = g.Conv(g.input("x", [1, 8, 5, 3]), w)
    joined = g.Concat(copy(first), copy(g.Transpose(g.Transpose(first, perm=[0, 1, 3, 2]), perm=[0, 1, 3, 2])), axis=2)
    model = save(tmp_path, g, g.Add(g.Conv(joined, w), copy(bias)))
    inputs = [noise(1, 8, 5, 3, seed=seed) for seed in range(3)]
    flags = ("--plugin", probes, "--device", device, "--precision", precision, "--no-tune")
    outputs, _ = run_model(model, [{"x": x} for x in inputs], *flags)
    for x, found in zip(inputs, outputs, strict=True):
        assert_agree(found, [conv(np.tile(conv(x, w), (2, 1)), w) + bias], BOUNDS["fp16"], op)


def test_an_input_may_decide_the_shape(device, probes, run_model, tmp_path):
    """The count depends on data, so the op lies in a tiny segment, which would otherwise be interpreted."""
    g = Graph()
    x = g.input("x", [6])
    y = g.Prefix(x, g.ReduceSum(g.Cast(g.Less(x, 0.0), to=7)), domain="test")
    model = save(tmp_path, g, g.GpuCopy(y, domain="test") if device == "cuda" else y)
    inputs = [f32([1, -2, 3, -4, 5, 6]), f32([-1, -2, -3, -4, 5, 6])]
    outputs, _ = run_model(model, [{"x": x} for x in inputs], "--plugin", probes, "--device", device)
    assert [found.tolist() for (found,) in outputs] == [[1, -2], [-1, -2, -3, -4]]


def test_a_plugin_sees_its_node_and_its_error_is_shown(device, planish, probes, tmp_path):
    g = Graph()
    attributes = {"a": 3, "b": 0.5, "c": "one", "d": [1, 2], "e": [1.5], "f": ["x", "yz"]}
    tensor = numpy_helper.from_array(i64([[7], [8]]))
    y = g.Describe(g.input("x", [2]), "", [4], domain="test", name="mine", g=tensor, **attributes)
    twice = ("--plugin", probes) * 2
    refusal = planish("bench", save(tmp_path, g, y), *twice, "--device", device, status=1).stderr
    assert (
        'node "mine": the plugin for test.Describe says: opset 1, 1 0 7, '
        "a/0 3, b/0 0.5, c/0 one:3, d/1 1 2, e/1 1.5, f/1 x:1 yz:2, g/2 7 8"
    ) in refusal


@pytest.mark.parametrize(("op", "words"), [("GpuCopy", "only on a GPU: use --device cuda"), ("Shapeless", "no valid")])
@pytest.mark.parametrize("constant", [False, True])
def test_an_op_that_cannot_run_is_refused(op, words, constant, planish, probes, tmp_path):
    g = Graph()
    x = g.input("x", [2])
    model = save(tmp_path, g, g.Add(x, getattr(g, op)([1.0, 2.0] if constant else x, domain="test", name="mine")))
    refusal = planish("build", model, "-o", "e", "--plugin", probes, "--device", "cpu", status=1).stderr
    assert 'node "mine"' in refusal and words in refusal


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (None, "No such file"),
        ("int other;", "does not export planish_plugin()"),
        ("const PlanishPlugin* planish_plugin(void) { static PlanishPlugin p = {9}; return &p; }", "ABI version 9"),
        ('static PlanishPluginOp ops[] = {{"a", "B"}}; PLANISH_PLUGIN(ops)', "needs a name, an infer function"),
        (f'#include "{ROOT}/tests/plugins/probes.c"', "probes.so already has test.Copy"),
    ],
    ids=["missing", "no_symbol", "abi", "no_functions", "same_op"],
)
def test_a_bad_library_is_refused(source, words, planish, probes, tmp_path):
    if source:
        (tmp_path / "bad.c").write_text(f"#include <planish/plugin.h>\n{source}\n")
        compiled(tmp_path / "bad.so", "cc", "-fPIC", tmp_path / "bad.c")
    done = planish("inspect", ROOT / "examples/shapes.onnx", "--plugin", probes, "--plugin", "bad.so", status=1)
    assert "cannot load the plugin bad.so" in done.stderr and words in done.stderr
