"""What each version wrote still opens whole, and what was written against it still runs. See docs/compatibility.md."""

import json
import re
import subprocess

import numpy as np
import pytest

from compat import present
from compat.present import ANY_CPU, CPU_FLAGS, ROOT, manifest_of
from oracle import BOUNDS, assert_agree

FOLDERS = sorted((ROOT / "tests/compat").glob("v*"))
INT8_BOUND = 0.05
METHODS = {"GET", "POST"}

each_version = pytest.mark.parametrize("old", FOLDERS, ids=lambda folder: folder.name)


@pytest.fixture
def cc(program, tmp_path):
    """Compiles and links against the built library, and returns the result's path."""

    def call(source, headers, *flags):
        library, result = program.parents[1] / "lib", tmp_path / source.stem
        linking = [f"-L{library}", f"-Wl,-rpath,{library}", "-lplanish"]
        compiler = ["c++", "-std=c++17"] if source.suffix == ".cpp" else ["cc", "-std=c99"]
        subprocess.run([*compiler, "-Werror", "-I", headers, source, "-o", result, *flags, *linking], check=True)
        return result

    return call


def test_the_present_versions_are_recorded(planish, program, tmp_path):
    flags = ["--shape", "1x8x6x6", "--timing-cache", "t", *CPU_FLAGS]
    planish("build", FOLDERS[0] / "net.onnx", "-o", "e", *flags, env=ANY_CPU)
    recorded = [json.loads((folder / "versions.json").read_text()) for folder in FOLDERS]
    assert present.versions(program, tmp_path / "e", tmp_path / "t") in recorded, "see docs/compatibility.md"


@each_version
@pytest.mark.parametrize(("name", "bound"), [("net.engine", BOUNDS["fp32"]), ("int8.engine", INT8_BOUND)])
def test_an_old_engine_runs(old, name, bound, device, run_model):
    x, y = np.load(old / "x.npy"), np.load(old / "y.npy")
    outputs, _ = run_model(old / name, [{"x": x}, {"x": np.concatenate([x, x])}], "--device", device)
    assert_agree(outputs[0], [y], bound, name)
    assert_agree(outputs[1], [np.concatenate([y, y])], bound, name)


@each_version
@pytest.mark.parametrize("name", ["net.engine", "int8.engine"])
def test_an_old_engine_keeps_its_options(old, name, planish, tmp_path):
    planish("build", old / name, "-o", "e", "--no-tune", *CPU_FLAGS)
    assert manifest_of(old / name)["options"].items() <= manifest_of(tmp_path / "e")["options"].items()


@each_version
def test_old_winners_still_name_the_same_steps(old, planish, tmp_path):
    """tests/engine/timing_cache_test.cpp looks them up, as this is not the machine that measured them."""
    planish("build", old / "net.engine", "-o", "e", "--no-tune", *CPU_FLAGS, env=ANY_CPU)
    before, after = (manifest_of(path)["targets"][-1] for path in (old / "net.engine", tmp_path / "e"))
    steps = {key.removesuffix("?") for key in after["tactics"]}
    assert steps == set(before["tactics"])
    assert steps & set(re.findall(r"/(\S+) ", (old / "net.timings").read_text()))


@each_version
def test_an_old_calibration_cache_gives_its_ranges(old, planish, tmp_path):
    flags = ["--precision", "int8", "--calib-cache", old / "net.calib", "--shape", "1x8x6x6", "--no-tune"]
    planish("build", old / "net.onnx", "-o", "e", *flags, *CPU_FLAGS)
    before, after = (
        {entry["tensor"]: entry["largest"] for entry in manifest_of(path)["options"]["ranges"]}
        for path in (old / "int8.engine", tmp_path / "e")
    )
    assert after == pytest.approx(before)


@each_version
@pytest.mark.parametrize("headers", ["its own", "the present"])
@pytest.mark.parametrize("source", ["program.c", "program.cpp"])
def test_an_old_program_and_plugin_run(old, source, headers, cc):
    folder = old if headers == "its own" else ROOT / "include"
    plugin = cc(old / "plugin.c", folder, "-shared", "-fPIC")
    example = [ROOT / "examples/shapes.onnx", ROOT / "examples/shapes.png"]
    assert subprocess.run([cc(old / source, folder), plugin, *example], cwd=old).returncode == 0


@each_version
def test_every_old_function_is_exported_as_it_was_declared(old, cc, tmp_path):
    text = "".join((old / "planish" / name).read_text() for name in ("planish.h", "graph.h"))
    functions = re.findall(r"^(\w[\w *]* (planish_\w+)\([^;]*;)", text, re.MULTILINE)
    lines = [f"{declaration} void (*use_{name})(void) = (void (*)(void)){name};" for declaration, name in functions]
    (tmp_path / "all.c").write_text("\n".join(["#include <planish/graph.h>", *lines, "int main(void) { return 0; }"]))
    assert {name for _, name in functions} == set(re.findall(r"planish_\w+(?=\([^)])", text)) and len(functions) > 40
    assert subprocess.run([cc(tmp_path / "all.c", ROOT / "include")]).returncode == 0


def recorded_names(old):
    lines = (line.split(":") for line in (old / "names.txt").read_text().splitlines())
    return {name: set(parts.split()) for name, parts in lines}


@each_version
def test_every_old_flag_and_python_name_remains(old, program):
    names = present.flags(program) | present.ray_flags() | present.python_names()
    for name, parts in recorded_names(old).items():
        assert name in METHODS or parts <= set(names[name]), name


@each_version
def test_every_old_route_remains(old):
    pytest.importorskip("ray", reason="needs the packages of scripts/requirements-ray.txt")
    for method in METHODS:
        assert recorded_names(old)[method] <= set(present.routes()[method]), method
