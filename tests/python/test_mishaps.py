"""Kills, full disks and shared or read-only caches leave no damaged file and no stray process.

A worker shares its parent's standard error. So reading that to its end also waits for every worker to be gone.
"""

import itertools
import json
import os
import re
import shutil
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import onnx
import pytest

import planish as api
from cases.models import Graph, noise
from oracle import BOUNDS, assert_agree
from test_plugins import ROOT, compiled
from test_tuning import save_net

FLAGS = ["--device", "cpu", "--threads", "1", "--tune", "quick", "--json"]


class Site:
    """A folder with a model, that is also the place of a build's cache and temporary files."""

    def __init__(self, program, folder):
        folder.mkdir()
        self.program, self.folder = program, folder
        self.x, self.y = save_net(folder / "net.onnx")

    def start(self, *arguments, before=(), **env):
        env = os.environ | {"PLANISH_CACHE_DIR": "cache", "TMPDIR": "."} | {k: str(v) for k, v in env.items()}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen([*before, self.program, *arguments], cwd=self.folder, env=env, text=True, **pipes)

    def run(self, *arguments, **options):
        process = self.start(*arguments, **options)
        out, log = process.communicate(timeout=120)
        notices = re.sub(r"planish: timing tactics: .*\n", "", log)
        return subprocess.CompletedProcess(arguments, process.returncode, out, notices)

    def build(self, *flags, **options):
        return self.run("build", "net.onnx", "-o", "engine", *FLAGS, *flags, **options)

    def files(self):
        found = {str(path.relative_to(self.folder)) for path in self.folder.rglob("*") if path.is_file()}
        return {name for name in found if not Path(name).match(f"cache/timings/*-{api.__version__}")}

    def assert_whole(self, name):
        engine = api.load(self.folder / name, device="cpu", threads=1)
        assert_agree(list(engine.run(self.x).values()), [self.y], BOUNDS["fp32"], name)


def tactics_timed(done):
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["tactics_timed"]


@pytest.fixture
def site(program, tmp_path):
    return Site(program, tmp_path / "site")


@pytest.fixture(scope="module")
def preload(tmp_path_factory):
    library = tmp_path_factory.mktemp("preload") / "preload.so"
    return {"LD_PRELOAD": compiled(library, "cc", "-fPIC", "-U_FORTIFY_SOURCE", ROOT / "tests/mishaps/preload.c")}


@pytest.mark.parametrize("named", [{}, {"MISHAP_NAMED": 1}], ids=["local", "nfs"])
@pytest.mark.parametrize("mishap", ["kill", "full"])
def test_a_build_is_struck_at_each_moment(mishap, named, preload, program, tmp_path):
    for moment in itertools.count():
        site = Site(program, tmp_path / str(moment))
        (site.folder / "engine").write_bytes(b"old")
        done = site.build("--timing-cache", "timings", MISHAP=mishap, MISHAP_AT=moment, **named, **preload)
        if "MISHAP" not in done.stderr:
            break
        assert (site.folder / "engine").read_bytes() == b"old"
        left = site.files() - {"net.onnx", "engine", "timings"}
        if mishap == "full":
            assert done.returncode == 1 and "No space left on device" in done.stderr.splitlines()[-1]
            assert not left
        else:
            assert done.returncode == -signal.SIGKILL
            for name in left:
                assert Path(name).match(".planish-*.tmp")
                if not named and has_nameless_files(site.folder):
                    site.assert_whole(name)

        again = site.build("--timing-cache", "timings")
        assert (again.returncode, again.stderr) == (0, "")
        site.assert_whole("engine")
    assert moment >= 10 and tactics_timed(done) > 0
    assert site.files() == {"net.onnx", "engine", "timings"}
    site.assert_whole("engine")


def has_nameless_files(folder):
    try:
        os.close(os.open(folder, os.O_TMPFILE | os.O_RDWR))
    except OSError:
        return False
    return True


def test_a_model_is_never_left_with_the_weights_of_another(preload, site):
    g = Graph()
    onnx.save(g.model(g.Add(g.input("x", [4096]), g.constant(noise(4096)))), site.folder / "new.onnx")
    wanted = [onnx.load(site.folder / name).graph.initializer[0].raw_data for name in ("net.onnx", "new.onnx")]
    flags = ["-o", "out.onnx", "--external-data", "--no-check"]
    for moment in itertools.count():
        assert site.run("simplify", "net.onnx", *flags).returncode == 0
        done = site.run("simplify", "new.onnx", *flags, MISHAP="kill", MISHAP_AT=moment, **preload)
        if (site.folder / "out.onnx").exists():
            assert onnx.load(site.folder / "out.onnx").graph.initializer[0].raw_data in wanted
        if "MISHAP" not in done.stderr:
            break
    assert moment > 0 and done.returncode == 0


def test_a_worker_that_hangs_goes_with_a_killed_build(site):
    worker = site.folder / "worker"
    # It greets its parent with an empty message, and waits for the job.
    worker.write_text("#!/bin/sh\nhead -c 4 /dev/zero >&0; head -c 1 >/dev/null; echo hanging >&2; exec sleep 300\n")
    worker.chmod(0o755)
    build = site.start("build", "net.onnx", "-o", "engine", *FLAGS, PLANISH_WORKER=worker)
    assert build.stderr.readline() == "hanging\n"
    build.kill()
    assert build.communicate(timeout=120) == ("", "")


def test_a_worker_leaves_signals_to_its_parent(program):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        worker = subprocess.Popen([program.with_name("planish-worker"), "tune", api.__version__], stdin=theirs)
        assert ours.recv(4, socket.MSG_WAITALL) == bytes(4)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            worker.send_signal(number)
    assert worker.wait(120) == 0


def test_a_read_only_cache_is_read_and_left_alone(site):
    # Root would write there all the same.
    before = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] if os.getuid() == 0 else []
    assert tactics_timed(site.build()) > 0
    cache = site.folder / "cache"
    [log] = (cache / "timings").iterdir()
    contents = log.read_bytes()
    for path in (log, log.parent, cache):
        path.chmod(0o555)
    warm = site.build(before=before)
    assert (tactics_timed(warm), warm.stderr) == (0, "")

    site.x, site.y = save_net(site.folder / "net.onnx", side=13)
    cold = site.build(before=before)
    assert tactics_timed(cold) > 0 and cold.stderr.count("nothing is cached") == 1
    site.assert_whole("engine")
    assert set(cache.rglob("*")) == {log.parent, log} and log.read_bytes() == contents


def test_builds_share_a_cache_a_timing_file_and_an_output(site):
    with ThreadPoolExecutor(4) as pool:
        builds = list(pool.map(lambda _: site.build("--timing-cache", "timings"), range(4)))
    assert [(done.returncode, done.stderr) for done in builds] == [(0, "")] * 4
    assert site.files() == {"net.onnx", "engine", "timings"}
    site.assert_whole("engine")
    assert tactics_timed(site.build()) == 0
    shutil.rmtree(site.folder / "cache")
    assert tactics_timed(site.build("--timing-cache", "timings")) == 0
