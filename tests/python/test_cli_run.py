"""`run` and `bench`: how inputs are given, and what is reported."""

import json

import numpy as np
import onnx
import pytest

from cases.models import Graph, f32, noise

A, B = "a", "a=b: é"  # One name begins as the other's argument does.


@pytest.fixture
def difference(tmp_path):
    """A - B, for any number of rows. Also saves k=1.npy, k=2.npy and k=3.npy: that many rows of that number."""
    g = Graph()
    onnx.save(g.model(g.Sub(g.input(A, ["n", 2]), g.input(B, ["m", 2]), out="y")), tmp_path / "net.onnx")
    for k in (1, 2, 3):
        np.save(tmp_path / f"k={k}.npy", np.full((k, 2), k, np.float32))
    return "net.onnx"


def inputs(*pairs):
    return [part for name, k in pairs for part in ("--input", f"{name}=k={k}.npy")]


def test_several_sets_run_in_turn(difference, device, planish, tmp_path):
    given = inputs((A, 2), (B, 1), (A, 3), (A, 2))
    done = planish("run", difference, *given, "--output-dir", "new/out", "--device", device, "--json")
    reports = [json.loads(line) for line in done.stdout.splitlines()]
    for folder, k, report in zip(["new/out", "new/out/1", "new/out/2"], [2, 3, 2], reports, strict=True):
        assert report["outputs"] == [{"name": "y", "dtype": "float32", "shape": [k, 2], "file": f"{folder}/0.npy"}]
        assert (report["compilations"], type(report["ms"])) == (0, float)
        assert np.load(tmp_path / folder / "0.npy").tolist() == [[k - 1] * 2] * k


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (inputs((A, 1)), ["missing", B]),
        (inputs((A, 1), ("c", 1)), ['"c"', f'"{A}"', B]),
        (["--input", "k=1.npy"], ["name", B]),
        (inputs((A, 1), (B, 9)), ["k=9.npy"]),
        (inputs((A, 1), (A, 1), (A, 1), (B, 1), (B, 1)), [B, "2 times", "3 times"]),
        ([*inputs((A, 1), (A, 3), (B, 1)), "--max-shape", "a:2x2"], ["[3,2]", "--max-shape"]),
    ],
)
def test_wrong_inputs_are_named_and_nothing_is_written(arguments, words, difference, planish, tmp_path):
    message = planish("run", difference, *arguments, "--output-dir", "out", status=1).stderr
    assert all(word in message for word in words), message
    assert not (tmp_path / "out").exists()


def test_a_bad_model_is_reported_before_a_missing_input(planish, tmp_path):
    g = Graph()
    onnx.save(g.model(g.MatMul(g.input("x", [1, 5]), noise(7, 2), name="fc")), tmp_path / "net.onnx")
    assert '"fc"' in planish("run", "net.onnx", "--output-dir", "out", status=1).stderr


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_any_file_that_numpy_writes_is_read(version, planish, tmp_path):
    x = noise(2, 3, 4)
    g = Graph()
    onnx.save(g.model(g.Neg(g.input("x", x.shape))), tmp_path / "net.onnx")
    with open(tmp_path / "x.npy", "wb") as file:
        np.lib.format.write_array(file, np.asfortranarray(x.astype(">f4")), version)
    planish("run", "net.onnx", "--input", "x.npy", "--output-dir", ".", "--device", "cpu")
    assert np.array_equal(np.load(tmp_path / "0.npy"), -x)


def test_an_engine_is_rebuilt_only_for_options_that_differ(difference, device, planish):
    planish("build", difference, "-o", "e", "--device", device, "--max-shape", "a:2x2")

    def run(rows, *flags, status=0):
        given = inputs((A, rows), (B, 1))
        return planish("run", "e", *given, "--output-dir", "out", "--device", device, *flags, status=status).stderr

    assert run(2) == run(2, "--precision", "fp32", "--max-shape", "a:2x2") == ""
    assert "rebuilt" in run(2, "--precision", "fp16")
    assert "--max-shape" in run(3, status=1)
    assert "rebuilt" in run(3, "--max-shape", "a:3x2")


@pytest.fixture
def network(tmp_path):
    g = Graph()
    y = g.Relu(g.Conv(g.input("x", ["n", 8, 16, 16]), noise(8, 8, 3, 3), name="conv"), name="relu")
    onnx.save(g.model(y), tmp_path / "net.onnx")
    return "net.onnx"


def test_bench_reports_the_agreed_fields(network, device, planish):
    report = json.loads(planish("bench", network, "--json", "--runs", 7, "--warmup", 0, "--device", device).stdout)
    assert report["runs"] == 7
    assert 0 <= report["min_ms"] <= report["median_ms"] <= report["p99_ms"]
    assert report["device"].startswith(device)
    assert report["precision"] == "fp32"
    assert {"build_s", "device_name", "arena_bytes", "weight_bytes"} <= report.keys()


def test_bench_runs_an_engine_at_another_shape_as_it_is(network, device, planish, tmp_path):
    planish("build", network, "-o", "e", "--device", device)
    np.save(tmp_path / "x.npy", noise(3, 8, 16, 16))
    for flags in (["--shape", "x:3x8x16x16"], ["--input", "x=x.npy"]):
        done = planish("bench", "e", "--json", "--seconds", 0, "--warmup", 0, "--profile", "--device", device, *flags)
        report = json.loads(done.stdout)
        assert (done.stderr, report["tactics_timed"], report["inputs"][0]["shape"]) == ("", 0, [3, 8, 16, 16])
        [conv] = [layer for layer in report["layers"] if layer["op"] == "Conv"]
        assert conv["nodes"] == ["conv", "relu"]
        assert conv["flops"] == 2 * (3 * 8 * 14 * 14) * (8 * 3 * 3)
        assert conv["tactic"]


def test_bench_prints_a_table_of_layers(network, planish):
    lines = planish("bench", network, "--runs", 1, "--profile").stdout.splitlines()
    assert "GFLOP/s" in lines[0]
    assert any(line.endswith("conv, relu") for line in lines)
    assert any(line.startswith("Latency: ") for line in lines)


def test_bench_generates_valid_indices(device, planish, tmp_path):
    g = Graph()
    onnx.save(g.model(g.Gather(f32([[1, 2]]), g.input("ids", [1, 64], np.int64))), tmp_path / "net.onnx")
    assert json.loads(planish("bench", "net.onnx", "--json", "--runs", 1, "--device", device).stdout)["runs"] == 1
