"""Planish, installed outside the checkout: from a wheel, from a git URL, and by CMake. pip uses its index."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from collections import Counter

import pytest

from conftest import ROOT

EXAMPLES = ROOT / "examples"
LABELS = Counter(shape["label"] for shape in json.loads((EXAMPLES / "shapes.json").read_text()))
DETECT = [EXAMPLES / "shapes.onnx", EXAMPLES / "shapes.png"]


@pytest.fixture
def run(program, tmp_path):
    """Runs a command away from the checkout. ccache gives the objects of the build, so little is compiled again."""
    if not (program.parents[1] / "CMakeCache.txt").exists() or not shutil.which("ccache"):
        pytest.skip("needs the build folder and ccache")
    env = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "LD_LIBRARY_PATH")}
    env |= {"TMPDIR": str(tmp_path), "CCACHE_BASEDIR": str(tmp_path), "CXX": os.environ.get("CXX", "c++")}

    def call(*command, cwd=tmp_path, silent=False, **more):
        done = subprocess.run(command, cwd=cwd, env=env | more, capture_output=True, text=True, timeout=3000)
        assert done.returncode == 0 and not (silent and done.stderr), f"{command}:\n{done.stdout}\n{done.stderr}"
        return done.stdout

    return call


def labels_in(text):
    return Counter(re.findall(r"^(\w+) [\d.]+ at ", text, re.MULTILINE))


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_pip_installs_the_module_and_the_command(run, tmp_path, origin):
    source, venv = tmp_path / "source", tmp_path / "venv"
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(ROOT / name, source / name)
    pip = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
    if origin == "git":
        git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@localhost"]
        for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "The working tree"]):
            run(*git, *command)
        wanted = f"git+{source.as_uri()}"
    else:
        run(*pip, "wheel", "--no-deps", source)
        (wanted,) = tmp_path.glob("planish-*.whl")
        files = zipfile.ZipFile(wanted).infolist()
        assert sum(file.file_size for file in files) < 30e6
        assert {re.split("[-/]", file.filename)[0] for file in files} == {"planish"}
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    run(*pip, "--python", venv / "bin/python", "install", "--no-compile", wanted)
    shutil.rmtree(source)

    assert not {"trtexec", "onnx2trt"} & set(os.listdir(venv / "bin"))
    found = json.loads(run(venv / "bin/planish", "detect", *DETECT, "--json", "--no-tune", "--device", "cpu"))
    assert Counter(x["label"] for x in found["detections"]) == LABELS
    # A worker that is not found would give a notice.
    cold = {"PLANISH_CACHE_DIR": str(tmp_path / "cache"), "CUDA_VISIBLE_DEVICES": ""}
    assert labels_in(run(venv / "bin/python", EXAMPLES / "api/detect.py", *DETECT, silent=True, **cold)) == LABELS
    (package,) = venv.glob("lib/*/site-packages/planish")
    assert (package / "py.typed").exists() and (package / "_core.pyi").exists()
    needed = run("ldd", *package.glob("bin/*"), *package.glob("_core*.so"))
    outside = {name for name, path in re.findall(r"lib(\S+?)\.so\S* => (\S+)", needed) if str(venv) not in path}
    assert outside <= {"c", "m", "dl", "rt", "pthread", "gcc_s", "stdc++"}


def test_c_and_cpp_build_against_the_installed_package(run, program, tmp_path):
    run("cmake", "--install", program.parents[1], "--prefix", tmp_path / "first")
    prefix = (tmp_path / "first").rename(tmp_path / "moved")
    strict = "-Wall -Wextra -Wshadow -Wpedantic -Werror -Wno-missing-field-initializers"
    options = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DCMAKE_CXX_FLAGS={strict}", "-DCMAKE_NO_SYSTEM_FROM_IMPORTED=ON"]
    run("cmake", "-S", EXAMPLES / "api", "-B", "out", "-G", "Ninja", *options)
    run("cmake", "--build", "out")
    cold = {"PLANISH_CACHE_DIR": str(tmp_path / "cache"), "CUDA_VISIBLE_DEVICES": ""}
    assert labels_in(run(tmp_path / "out/detect", *DETECT, silent=True, **cold)) == LABELS

    flags = run("pkg-config", "--cflags", "--libs", "planish", PKG_CONFIG_PATH=str(prefix / "lib/pkgconfig"))
    run("cc", "-std=c99", *strict.split(), EXAMPLES / "api/run.c", "-o", "run", *flags.split())
    said = run(tmp_path / "run", DETECT[0], LD_LIBRARY_PATH=str(prefix / "lib"), **cold)
    assert said.startswith(f"output0 has {7 * 1600} numbers")
    assert run(prefix / "bin/planish", "--version") == run(program, "--version")


def test_a_failed_source_install_names_every_package():
    message = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["scikit-build"]["messages"]["after-failure"]
    always = re.search(r"packages=\((.*?)\)", (ROOT / "scripts/build.sh").read_text(), re.DOTALL)[1]
    # pip brings the first two, and the others are not needed to build.
    assert set(always.split()) - set(message.split()) == {"cmake", "ninja-build", "ffmpeg", "graphviz"}
