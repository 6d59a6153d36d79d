"""Engines for machines other than this one: --target and --require-tuned."""

import json
import shutil

import numpy as np
import onnx
import pytest

from cases.models import Graph, f32, noise
from oracle import BOUNDS, assert_agree, session_of

NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}
CPU = ("--device", "cpu", "--threads", 1)


def save_net(path, shape=(1, 16, 12, 12), selects=False):
    """A convolution with several tactics on any device. With `selects`, another one on the pictures that are bright."""
    g = Graph()
    x = g.input("x", shape)
    y = g.Conv(x, noise(64, 16, 3, 3), pads=[1] * 4, name="mine")
    if selects:
        bright = g.Greater(g.ReduceMean(x, axes=[1, 2, 3], keepdims=0), f32(0.25))
        y = g.Conv(g.Compress(y, bright, axis=0), noise(64, 64, 1, 1))
    onnx.save(g.model(y), path)


@pytest.fixture
def cache(private_cache, tmp_path):
    """`cache(name)` is the environment of a machine with timings of its own. Compiled kernels are still shared."""

    def make(name):
        (private_cache / "kernels").mkdir(parents=True, exist_ok=True)
        (tmp_path / name).mkdir()
        (tmp_path / name / "kernels").symlink_to(private_cache / "kernels")
        return {"PLANISH_CACHE_DIR": tmp_path / name}

    return make


@pytest.fixture
def build(planish):
    """Builds the engine "e" on a machine with no GPU, and returns the report of each target."""

    def call(model, *flags, env=None):
        done = planish("build", model, "-o", "e", "--json", *flags, env=NO_GPU | (env or {}))
        assert not any(words in done.stderr for words in ("adapted", "lacks", "made-up"))
        return json.loads(done.stdout)["targets"]

    return call


@pytest.fixture
def held(planish):
    return lambda: {one["kind"]: one for one in json.loads(planish("inspect", "e", "--json").stdout)["targets"]}


@pytest.fixture
def kind(gpu, planish, tmp_path):
    """Of this machine's GPU."""
    g = Graph()
    onnx.save(g.model(g.Relu(g.input("x", [4]))), tmp_path / "relu.onnx")
    planish("build", "relu.onnx", "-o", "relu", "--device", "cuda", "--no-tune")
    found = json.loads(planish("inspect", "relu", "--json").stdout)["targets"][0]["kind"]
    if "-" in found:
        pytest.skip("this GPU stands in for another")
    return found


def test_one_engine_holds_several_targets_and_gains_more(build, held, planish, run_model, tmp_path):
    save_net(tmp_path / "net.onnx")
    turing, hopper, cpu = build("net.onnx", "--target", "sm_75,sm_90a", "--target", "cpu,sm_75", "--precision", "fp16")
    assert (turing["kind"], hopper["kind"], cpu["device"]) == ("sm_75", "sm_90a", "cpu")
    for gpu in (turing, hopper):
        assert (gpu["device"], gpu["precision"], gpu["tactics_timed"], gpu["fallback_count"]) == (None, "fp16", 0, 0)
        assert gpu["layer_count"] >= gpu["kernel_count"] > 0 and gpu["guessed_count"] > 0 and gpu["cuda_major"] >= 11
    assert (cpu["guessed_count"], cpu["cuda_major"]) == (0, None)
    before = held()
    assert list(before) == ["sm_75", "sm_90a", cpu["kind"]] and before["sm_90a"].items() <= hopper.items()

    (tmp_path / "e").rename(tmp_path / "old")
    text = planish("build", "old", "-o", "e", "--target", "sm_87", env=NO_GPU).stdout
    assert "sm_87" in text and "not in this machine, fp16" in text
    after = held()
    assert after.pop("sm_87")["kernel_count"] > 0 and after == before
    assert f"for CUDA {hopper['cuda_major']} or later" in planish("inspect", "e").stdout

    feed = {"x": noise(1, 16, 12, 12)}
    [found], _ = run_model("e", [feed], "--device", "cpu", "--require-tuned")
    assert_agree(found, session_of(tmp_path / "net.onnx").run(None, feed), BOUNDS["fp32"], "cpu")


@pytest.mark.parametrize("target", [("--target", "sm_87"), ("--device", "cpu")], ids=["another", "this machine"])
def test_a_change_to_an_engine_reaches_all_its_targets(target, build, held, planish, tmp_path):
    save_net(tmp_path / "net.onnx")
    build("net.onnx", "--target", "sm_75", "--precision", "fp32")
    wanted = held()["sm_75"]
    build("net.onnx", "--target", "sm_75", "--precision", "fp16")
    assert held()["sm_75"]["kernel_bytes"] != wanted["kernel_bytes"]
    shutil.copy(tmp_path / "e", tmp_path / "old")
    assert "again for sm_75" in planish("build", "old", "-o", "e", "--precision", "fp32", *target, env=NO_GPU).stderr
    assert held()["sm_75"] == wanted


def test_a_target_that_a_change_cannot_reach_is_named(build, planish, tmp_path):
    save_net(tmp_path / "net.onnx")
    build("net.onnx", "--target", "sm_75", "--precision", "fp16")
    bare = NO_GPU | {"PLANISH_NVRTC": "none", "PLANISH_CACHE_DIR": tmp_path / "empty"}
    assert "sm_75 is now out of date" in planish("build", "e", "-o", "new", "--precision", "fp32", env=bare).stderr


def test_an_absent_gpu_gets_kernels_for_later_segments(build, tmp_path):
    save_net(tmp_path / "net.onnx", (4, 16, 12, 12), selects=True)
    [target] = build("net.onnx", "--target", "sm_75", "--precision", "fp16")
    assert target["fallback_count"] == 0 and target["kernel_count"] > target["layer_count"] >= 4


def test_a_target_that_cannot_be_built_leaves_the_old_engine(planish, tmp_path):
    save_net(tmp_path / "net.onnx")
    (tmp_path / "e").write_text("old")
    command = ("build", "net.onnx", "-o", "e", "--no-tune", "--target")
    for kinds in ("sm_90", "cpu,", "", "h100"):
        assert "sm_89, sm_90a" in planish(*command, kinds, status=2).stderr
    error = planish(*command, "cpu,sm_87", status=1, env=NO_GPU | {"PLANISH_NVRTC": "none"}).stderr
    assert "sm_87" in error and "pip install nvidia-cuda-nvrtc-cu12" in error
    error = planish(*command, "sm_87", "--require-tuned", status=1, env=NO_GPU).stderr
    assert "no measured tactic for sm_87" in error and "--timing-cache" in error
    assert (tmp_path / "e").read_text() == "old"


def test_require_tuned_takes_only_measured_tactics(cache, planish, tmp_path):
    save_net(tmp_path / "net.onnx")
    here, there = cache("here"), cache("there")
    bench = ("bench", "--runs", 1, "--warmup", 0, "--require-tuned", *CPU)
    assert 'node "mine"' in planish(*bench, "net.onnx", status=1, env=here).stderr
    for level in ("none", "quick"):
        planish("build", "net.onnx", "-o", "e", "--tune", level, *CPU, env=here)
        assert "no measured tactic" in planish(*bench, "e", status=1, env=here).stderr

    planish("build", "net.onnx", "-o", "e", "--timing-cache", "timings", *CPU, env=here)
    planish(*bench, "e", env=there)
    planish(*bench, "net.onnx", status=1, env=there)
    planish(*bench, "net.onnx", "--timing-cache", "timings", env=there)


MODELS = {
    "static": ({}, (), [noise(1, 16, 12, 12)]),
    "dynamic": (
        {"shape": ("n", 16, "h", "w")},
        ("--shape", "x:1x16x12x12"),
        [noise(1, 16, 12, 12), noise(3, 16, 7, 21)],
    ),
    "data-dependent": (
        {"shape": (4, 16, 12, 12), "selects": True},
        (),
        [noise(4, 16, 12, 12) + f32(bright)[:, None, None, None] for bright in ([1, 1, 1, 1], [1, 0, 1, 1])],
    ),
}


def run_with_only_the_driver(planish, tmp_path, inputs, *flags):
    for number, x in enumerate(inputs):
        np.save(tmp_path / f"x{number}.npy", x)
        flags += ("--input", f"x=x{number}.npy")
    bare = {"PLANISH_NVRTC": "none", "PLANISH_WORKER": tmp_path / "gone", "PLANISH_CACHE_DIR": tmp_path / "empty"}
    done = planish("run", "e", "--device", "cuda", "--output-dir", "out", "--json", *flags, env=bare)
    assert done.stderr == ""
    oracle = session_of(tmp_path / "net.onnx")
    for x, line in zip(inputs, done.stdout.splitlines(), strict=True):
        found = np.load(tmp_path / json.loads(line)["outputs"][0]["file"])
        assert_agree([found], oracle.run(None, {"x": x}), BOUNDS["fp16"], x.shape)


@pytest.mark.parametrize("name", MODELS)
def test_an_engine_built_without_a_gpu_needs_only_the_driver(name, build, cache, kind, planish, tmp_path):
    form, flags, inputs = MODELS[name]
    save_net(tmp_path / "net.onnx", **form)
    targets = build("net.onnx", "--target", f"cpu,{kind}", "--precision", "fp16", "--no-tune", *flags, env=cache("ci"))
    assert (targets[1]["device"], targets[1]["fallback_count"]) == (None, 0)
    run_with_only_the_driver(planish, tmp_path, inputs)


def test_timings_from_a_gpu_tune_a_build_without_one(build, cache, kind, planish, tmp_path):
    save_net(tmp_path / "net.onnx")
    flags = ("--target", kind, "--precision", "fp16")
    done = planish("build", "net.onnx", "-o", "own", "--json", "--timing-cache", "t", *flags, env=cache("device"))
    [tuned] = json.loads(done.stdout)["targets"]
    assert tuned["device"].startswith("cuda:") and tuned["tactics_timed"] > 0

    ci = cache("ci")
    assert build("net.onnx", *flags, env=ci)[0]["guessed_count"] > 0
    (tmp_path / "e").rename(tmp_path / "guessed")
    [carried] = build("guessed", *flags, "--timing-cache", "t", "--require-tuned", env=ci)
    assert (carried["device"], carried["name"], carried["guessed_count"]) == (None, tuned["name"], 0)
    run_with_only_the_driver(planish, tmp_path, [noise(1, 16, 12, 12)], "--require-tuned")

    # The timings are there, and the kernels are not.
    empty = {"PLANISH_CACHE_DIR": tmp_path / "empty"}
    command = ("bench", "net.onnx", "--device", "cuda", "--precision", "fp16", "--timing-cache", "t", "--require-tuned")
    assert "would have to be compiled" in planish(*command, status=1, env=empty).stderr
