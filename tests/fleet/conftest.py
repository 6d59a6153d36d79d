"""The tests of `planish ray`. pytest starts again inside scripts/isolate.sh, so that servers and clients are alone."""

import functools
import importlib.util
import os
import secrets
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("PLANISH_BIN") or ROOT / "build/bin/planish").resolve()
ISOLATE = str(ROOT / "scripts/isolate.sh")
CLUSTER = "192.0.2.1:6379"

sys.path.insert(0, str(PROGRAM.parents[1] / "python"))
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [sys.path[0], os.environ.get("PYTHONPATH")]))


@functools.cache
def obstacle():
    if not all(map(importlib.util.find_spec, ["ray", "tritonclient"])):
        return "needs the packages of scripts/requirements-ray.txt"
    if "PLANISH_ISOLATED" not in os.environ:
        trial = subprocess.run([ISOLATE, "true"], capture_output=True, text=True)
        if trial.returncode:
            return f"Ray needs a network namespace of its own: {' '.join(trial.stderr.split())}"
    return None


def pytest_configure(config):
    if "PLANISH_ISOLATED" not in os.environ and not obstacle():
        os.execv(ISOLATE, [ISOLATE, sys.executable, "-m", "pytest", *config.invocation_params.args])


class Skipped(pytest.File):
    """A file that is not imported. It has one test, since JUnit reports lose the reason for a skipped collection."""

    def collect(self):
        yield pytest.Function.from_parent(self, name="all", callobj=lambda: pytest.skip(obstacle()))


def pytest_pycollect_makemodule(module_path, parent):
    return Skipped.from_parent(parent, path=module_path) if obstacle() else None


@pytest.fixture(scope="session", autouse=True)
def environment(tmp_path_factory):
    os.environ |= {"PLANISH_CACHE_DIR": str(tmp_path_factory.mktemp("cache")), "CUDA_VISIBLE_DEVICES": ""}


@pytest.fixture(scope="session")
def tuned_engine(tmp_path_factory):
    """The example, for one thread. Its timings stay out of the workers' cache folder."""
    folder = tmp_path_factory.mktemp("tuned")
    build = [PROGRAM, "build", ROOT / "examples/shapes.onnx", "-o", folder / "shapes.engine", "--threads", "1"]
    subprocess.run(build, env=os.environ | {"PLANISH_CACHE_DIR": str(folder)}, check=True)
    return folder / "shapes.engine"


@pytest.fixture(scope="session")
def cluster(environment):
    """The address of two nodes, of one core each. They end with the namespace."""
    os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex()
    start = [sys.executable, "-m", "ray.scripts.scripts", "start", "--num-cpus=1", "--object-store-memory=200000000"]
    head = ["--head", "--include-dashboard=false", "--disable-usage-stats", "--max-worker-port=10999"]
    for flags in head, [f"--address={CLUSTER}", "--min-worker-port=11000", "--dashboard-agent-listen-port=0"]:
        subprocess.run([*start, *flags], check=True, timeout=120)
    return CLUSTER
