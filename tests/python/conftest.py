"""Fixtures for the tests that drive the `planish` program as a user does."""

import ctypes
import functools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
DEVICES = ["cpu", "cuda"]
PROGRAM = Path(os.environ.get("PLANISH_BIN") or ROOT / "build/bin/planish").resolve()

# The Python package that was built with the program, for the tests and their children.
sys.path.insert(0, str(PROGRAM.parents[1] / "python"))
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [sys.path[0], os.environ.get("PYTHONPATH")]))


@functools.cache
def has_gpu():
    """Asks the driver, not Planish: a Planish that overlooks the GPU must fail its tests, not skip them."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    count = ctypes.c_int()
    return driver.cuInit(0) == 0 and driver.cuDeviceGetCount(ctypes.byref(count)) == 0 and count.value > 0


def pytest_addoption(parser):
    parser.addoption("--device", choices=DEVICES, help="test this device alone (default: each one that is present)")
    parser.addoption("--seeds", metavar="[FIRST:]END", help="the seeds of the random graphs, END excluded")
    parser.addoption("--reduce", action="store_true", help="cut each failing random graph down to what makes it fail")


def pytest_configure(config):
    if config.getoption("device") == "cuda" and not has_gpu():
        raise pytest.UsageError("--device cuda: there is no NVIDIA GPU, or no driver for it")


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        chosen = metafunc.config.getoption("device")
        metafunc.parametrize("device", [chosen] if chosen else DEVICES, indirect=True)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps the user's cache out of the tests. The workers of one run share it, so a kernel is compiled once."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PLANISH_CACHE_DIR", str(folder))
        yield folder


@pytest.fixture(scope="session")
def program():
    """The path of the program: $PLANISH_BIN, else build/bin/planish."""
    if not PROGRAM.is_file():
        pytest.fail(f"there is no {PROGRAM}: run ./dev build, or set PLANISH_BIN", pytrace=False)
    return PROGRAM


@pytest.fixture
def planish(program, tmp_path):
    """`planish("build", model, "-o", engine)` runs the program in tmp_path and returns the CompletedProcess.

    The test fails unless the exit status is `status`. `env` adds to the environment.
    """

    def call(*arguments, status=0, env=None, cwd=tmp_path, timeout=300):
        done = subprocess.run(
            [str(part) for part in (program, *arguments)],
            cwd=cwd,
            env=os.environ | {name: str(value) for name, value in (env or {}).items()},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=timeout,
        )
        assert done.returncode == status, f"{done.args[1:]} exited with {done.returncode}:\n{done.stderr}"
        return done

    return call


@pytest.fixture
def run_model(planish, tmp_path):
    """`run_model(model, feeds, *flags)` runs each {name: array} in turn, in one process.

    It returns each run's outputs, and what `run --json` says of each.
    """

    def call(model, feeds, *flags, env=None):
        folder = Path(tempfile.mkdtemp(dir=tmp_path))
        for number, (name, value) in enumerate(item for feed in feeds for item in feed.items()):
            np.save(folder / f"input{number}.npy", np.asarray(value, order="C"))
            flags += ("--input", f"{name}={folder}/input{number}.npy")
        done = planish("run", model, "--output-dir", folder, "--json", *flags, env=env)
        reports = [json.loads(line) for line in done.stdout.splitlines()]
        assert len(reports) == len(feeds)
        return [[np.load(output["file"]) for output in report["outputs"]] for report in reports], reports

    return call


@pytest.fixture
def gpu(request):
    """Skips the test where there is no GPU to test."""
    if not has_gpu():
        pytest.skip("no NVIDIA GPU")
    if request.config.getoption("device") == "cpu":
        pytest.skip("needs the GPU, and --device is cpu")


@pytest.fixture
def no_gpu():
    """Skips the test where there is a GPU."""
    if has_gpu():
        pytest.skip("needs a machine without a GPU")


@pytest.fixture
def device(request):
    """Runs the test once with "cpu" and once with "cuda"."""
    if request.param == "cuda":
        request.getfixturevalue("gpu")
    return request.param


@pytest.fixture(scope="session")
def zoo():
    """The folder of trained models and photographs, which are not part of the project."""
    if not os.environ.get("PLANISH_ZOO"):
        pytest.skip("PLANISH_ZOO does not name the model zoo")
    folder = Path(os.environ["PLANISH_ZOO"]).resolve()
    if not folder.is_dir():
        pytest.fail(f"PLANISH_ZOO is {folder}, which is not a folder", pytrace=False)
    return folder
