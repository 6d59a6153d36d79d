"""The tuning worker, timing caches and the bound on scratch memory."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import onnx
import pytest

from cases.models import Graph, conv, noise
from oracle import BOUNDS, assert_agree


def save_net(path, seed=0, side=12, filters=64):
    """One convolution, by default wide enough for several tactics on any CPU. Returns an input and its output."""
    g, x, w = Graph(), noise(1, 16, side, side), noise(filters, 16, 3, 3, seed=seed)
    onnx.save(g.model(g.Conv(g.input("x", x.shape), w, pads=[1] * 4, name="mine")), path)
    return x, conv(x, w, pad=1)


@pytest.fixture
def cache(private_cache, tmp_path):
    """`cache(name)` is an environment with a timing cache of its own. Compiled kernels are still shared."""

    def make(name):
        if not (tmp_path / name).exists():
            (private_cache / "kernels").mkdir(parents=True, exist_ok=True)
            (tmp_path / name).mkdir()
            (tmp_path / name / "kernels").symlink_to(private_cache / "kernels")
        return {"PLANISH_CACHE_DIR": tmp_path / name}

    return make


@pytest.fixture
def timed(planish):
    """Builds, and returns how many tactics were timed."""

    def call(model, env, *flags):
        done = planish("build", model, "-o", f"{model}.engine", "--json", "--threads", 1, *flags, env=env)
        return json.loads(done.stdout)["tactics_timed"]

    return call


def tactic_of(planish, model, *flags, env):
    report = json.loads(
        planish("bench", model, "--runs", 1, "--warmup", 0, "--profile", "--json", *flags, env=env).stdout
    )
    return next(layer["tactic"] for layer in report["layers"] if layer["op"] == "Conv")


@pytest.mark.parametrize("fault", ["crash", "hang", "wrong"])
def test_a_faulty_tactic_is_struck_off(device, fault, cache, planish, program, run_model, timed, tmp_path):
    x, y = save_net(tmp_path / "net.onnx")
    flags = ("--device", device, "--threads", 1, "--precision", "fp16", "--tune", "quick")
    if device == "cuda":
        timed("net.onnx", cache("compiled"), *flags[:2], *flags[4:])  # The short time limit is not for NVRTC.
    env = cache("cache")
    guess = tactic_of(planish, "net.onnx", *flags[:6], "--no-tune", env=env)
    env |= {"PLANISH_WORKER": program.with_name("faulty_worker"), "FAULT": fault, "FAULTY_TACTIC": guess}
    env |= {"PLANISH_WORKER_TIMEOUT": 3} if fault == "hang" else {}
    notices = planish("build", "net.onnx", "-o", "e", *flags, env=env).stderr
    cause = {"crash": "illegal memory access" if device == "cuda" else "Segmentation", "hang": "it hangs"}
    assert (
        f'the tactic {guess} is not used for node "mine"' in notices and cause.get(fault, "relative error") in notices
    )
    assert tactic_of(planish, "e", *flags, env=env) not in (guess, "reference")
    assert_agree(run_model("e", [{"x": x}], *flags, env=env)[0][0], [y], BOUNDS["fp16"], fault)
    assert "not used" not in planish("build", "net.onnx", "-o", "e", *flags, env=env).stderr


def test_a_worker_starts_only_to_tune_and_may_be_missing(cache, planish, tmp_path):
    save_net(tmp_path / "net.onnx")
    env = cache("cache") | {"PLANISH_WORKER": tmp_path / "gone"}
    build = ("build", "net.onnx", "-o", "e", "--device", "cpu", "--json")
    assert "gone" not in planish(*build, "--no-tune", env=env).stderr
    cold = planish(*build, env=env)
    assert "tried in this process" in cold.stderr and "gone" in cold.stderr
    assert json.loads(cold.stdout)["tactics_timed"] > 0
    assert "gone" not in planish(*build, env=env).stderr


def test_new_weights_need_no_tuning(device, cache, timed, tmp_path):
    for seed in (0, 1):
        save_net(tmp_path / f"{seed}.onnx", seed)
    assert timed("0.onnx", cache("cache"), "--device", device, "--tune", "quick") > 0
    assert timed("1.onnx", cache("cache"), "--device", device, "--tune", "quick") == 0


def test_timing_caches_are_shared_carried_and_merged(cache, timed, tmp_path):
    models = [f"{side}.onnx" for side in range(12, 17)]
    for side, model in enumerate(models, 12):
        save_net(tmp_path / model, side=side)
    cpu, here = ("--device", "cpu", "--tune", "quick"), cache("here")
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda model: timed(model, here, *cpu, "--timing-cache", "a"), models[:4]))
    assert not any(timed(model, here, *cpu) for model in models[:4])
    assert timed(models[4], here, *cpu) and not timed(models[4], here, *cpu, "--timing-cache", "b")

    # As an editor on Windows saves it.
    (tmp_path / "b").write_bytes(b"\xef\xbb\xbf" + (tmp_path / "b").read_bytes().replace(b"\n", b"\r\n"))
    assert not timed(models[0], cache("there"), *cpu, *(f"--timing-cache={name}" for name in ("all", "a", "b")))
    shutil.rmtree(tmp_path / "there")
    merged = (tmp_path / "all").read_bytes()
    assert not any(timed(model, cache("there"), *cpu, "--timing-cache", "all") for model in models)
    assert (tmp_path / "all").read_bytes() == merged


def test_another_file_is_not_taken_for_a_timing_cache(planish, tmp_path):
    save_net(tmp_path / "net.onnx")
    before = (tmp_path / "net.onnx").read_bytes()
    for name, words in {"net.onnx": "is not a timing cache", "no/such/folder": "cannot write"}.items():
        done = planish("build", "net.onnx", "-o", "e", "--device", "cpu", "--timing-cache", name, status=1)
        assert words in done.stderr
    assert (tmp_path / "net.onnx").read_bytes() == before


@pytest.mark.parametrize("level", ["none", "normal"])
def test_the_workspace_bounds_scratch_memory(level, cache, planish, run_model, tmp_path):
    x, y = save_net(tmp_path / "net.onnx", side=48, filters=16)
    flags = ("--device", "cpu", "--threads", 1, "--tune", level, "--json")
    env = cache("cache")
    activations = 2 * x.nbytes
    free = json.loads(planish("build", "net.onnx", "-o", "e", *flags, "--no-tune", env=env).stdout)["arena_bytes"]
    limit = (free - activations) // 2
    assert limit > 0
    planish("build", "net.onnx", "-o", "e", *flags, "--workspace", limit / 2**20, env=env)
    report = json.loads(planish("bench", "e", "--runs", 1, "--warmup", 0, *flags, env=cache("empty")).stdout)
    assert report["arena_bytes"] <= activations + limit and report["fallback_count"] == 0
    assert_agree(run_model("e", [{"x": x}], *flags[:4])[0][0], [y], BOUNDS["fp32"], level)
    refusal = planish("build", "net.onnx", "-o", "e", *flags, "--workspace", 0, env=env, status=1).stderr
    assert "MiB of scratch memory, and --workspace allows 0" in refusal
