"""What all commands share: usage, flags, exit statuses and the output streams; `build` and `inspect`."""

import contextlib
import json
import os
import pty
import re
import resource
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

from cases.models import Graph, noise, store_outside

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
MODEL, PICTURE = EXAMPLES / "shapes.onnx", EXAMPLES / "shapes.png"


@pytest.fixture
def dynamic(tmp_path):
    g = Graph()
    y = g.Relu(g.Conv(g.input("x:0", ["batch", 3, "height", "width"]), noise(4, 3, 3, 3)), out="y")
    onnx.save(g.model(y), tmp_path / "net.onnx")
    return "net.onnx"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("", "command"),
        ("convert m", "convert"),
        ("ray serve m", "Python package"),
        ("build m", "--output"),
        ("run m", "--output-dir"),
        ("detect m", "SOURCE"),
        ("inspect", "MODEL"),
        ("inspect m --fp16", "--fp16"),
        ("bench m --device gpu", "auto, cpu, cuda"),
        ("bench m --device cuda:-1", "cuda:-1"),
        ("bench m --precision half", "fp16"),
        ("bench m --threads -2", "--threads"),
        ("bench m --runs 0", "--runs"),
        ("bench m --runs 5 --seconds 1", "--seconds"),
        ("bench m --shape x:1x3x", "1x3x640x640"),
        ("bench m --shape x:-1x3", "1x3x640x640"),
        ("detect m a.jpg --conf 25", "0 to 1"),
        ("detect m a.jpg --iou nan", "0 to 1"),
        ("detect m a.jpg --head yolov99", "yolov5"),
    ],
)
def test_bad_usage_exits_with_2(arguments, words, planish):
    done = planish(*arguments.split(), status=2)
    assert words in done.stderr
    assert done.stdout == ""


def test_help_and_version(planish):
    assert re.fullmatch(r"planish \d+\.\d+\.\d+\n", planish("--version").stdout)
    assert "detect" in planish("--help").stdout
    assert "--conf" in planish("detect", "--help").stdout


@pytest.mark.parametrize(
    "command", ["build -o e", "run --output-dir o --input x.npy", "bench --runs 1", "inspect", "detect a.png"]
)
def test_every_command_takes_the_common_flags(command, device, planish, tmp_path):
    np.save(tmp_path / "x.npy", noise(1, 3, 320, 320))
    shutil.copy(PICTURE, tmp_path / "a.png")
    name, *rest = command.split()
    shapes = [part for flag in ("--shape", "--min-shape", "--max-shape") for part in (flag, "images:1x3x320x320")]
    flags = ["--json", "--no-tune", "--device", device, "--precision", "fp32", "--threads", 1, *shapes]
    assert isinstance(json.loads(planish(name, *flags, MODEL, *rest).stdout), dict)


def test_cuda_without_a_gpu_is_an_error(no_gpu, planish, tmp_path):
    assert re.search("GPU|driver", planish("build", MODEL, "-o", "e", "--device", "cuda", status=1).stderr)
    assert list(tmp_path.iterdir()) == []


def test_a_closed_pipe_and_a_full_disk_are_errors(program):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe, open("/dev/full", "w") as full:
        for stream in (pipe, full):
            for arguments in (["inspect", MODEL], ["--help"]):
                done = subprocess.run([program, *arguments], stdout=stream, stderr=subprocess.PIPE, text=True)
                assert done.returncode == 1
                assert "standard output" in done.stderr


def test_a_failed_write_keeps_the_old_engine(program, tmp_path):
    (tmp_path / "e").write_text("old")
    done = subprocess.run(
        [program, "build", MODEL, "-o", tmp_path / "e", "--no-tune", "--device", "cpu"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)),
        capture_output=True,
    )
    assert done.returncode == 1
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_terminal_gets_a_bar_that_is_erased(program):
    ours, theirs = pty.openpty()
    command = [program, "detect", MODEL, PICTURE, PICTURE, "--json", "--no-tune", "--device", "cpu"]
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=theirs, check=True)
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
        while True:
            shown += terminal.read(4096)
    assert re.search(rb"detecting \[#+ +\] 1/2", shown)
    assert shown.endswith(b"\r\x1b[K")


def test_the_program_finds_its_libraries_beside_it(program, tmp_path):
    shutil.copytree(program.parent.parent / "lib", tmp_path / "lib")
    (tmp_path / "bin").mkdir()
    copy = shutil.copy(program, tmp_path / "bin")
    listing = subprocess.run(["ldd", copy], capture_output=True, text=True, check=True).stdout
    outside = {name for name, path in re.findall(r"(\S+)\.so\S* => (\S+)", listing) if str(tmp_path) not in path}
    assert "libc" in outside
    assert outside <= {"libc", "libm", "libgcc_s", "libstdc++"}


def test_build_reports_what_it_made(device, dynamic, planish, tmp_path):
    arguments = ["build", dynamic, "-o", "e", "--device", device, "--shape", "x:0:2x3x9x11"]
    text = planish(*arguments).stdout
    for words in ("2 nodes fused into", "x:0 2x3x9x11", "Fallbacks", "weights", "arena", "Time"):
        assert words in text
    report = json.loads(planish(*arguments, "--json").stdout)
    assert report["engine_bytes"] == (tmp_path / "e").stat().st_size
    assert report["inputs"] == [{"name": "x:0", "dtype": "float32", "shape": [2, 3, 9, 11]}]
    assert report["weight_bytes"] >= 4 * 3 * 3 * 3 * 4
    assert report["fallback_count"] == len(report["fallbacks"])


def test_build_says_what_a_fallback_costs(planish, tmp_path):
    g = Graph()
    y = g.MatMul(g.input("x", [64, 64], np.float64), noise(64, 64).astype(np.float64), name="wide")
    g.output(y, np.float64)
    onnx.save(g.model(), tmp_path / "net.onnx")
    arguments = ["build", "net.onnx", "-o", "e", "--device", "cpu"]
    [fallback] = json.loads(planish(*arguments, "--json").stdout)["fallbacks"]
    assert fallback["nodes"] == ["wide"]
    assert fallback["ms"] is not None
    assert re.search(r"\d [um]?s  MatMul float64\[64,64\]: wide", planish(*arguments).stdout)


def test_no_tune_times_nothing(device, planish, tmp_path):
    arguments = ["build", MODEL, "-o", "e", "--json", "--no-tune", "--device", device]
    assert json.loads(planish(*arguments, env={"PLANISH_CACHE_DIR": tmp_path / "empty"}).stdout)["tactics_timed"] == 0


@pytest.mark.parametrize("output", ["net.onnx", "./link.onnx", "no/such/folder/e", "."])
def test_build_refuses_a_bad_output_before_it_works(output, dynamic, planish, tmp_path):
    (tmp_path / "link.onnx").symlink_to(dynamic)
    before = (tmp_path / dynamic).read_bytes()
    [line] = planish("build", dynamic, "-o", output, status=1).stderr.splitlines()
    assert output in line
    assert (tmp_path / dynamic).read_bytes() == before


def test_build_spares_the_models_external_weights(planish, tmp_path):
    g = Graph()
    model = g.model(g.MatMul(g.input("x", [1, 8]), noise(8, 8)))
    weights = store_outside(model.graph.initializer[0], "net.data")
    (tmp_path / "net.onnx").write_bytes(model.SerializeToString())
    (tmp_path / "net.data").write_bytes(weights)
    assert "net.data" in planish("build", "net.onnx", "-o", "net.data", status=1).stderr
    assert (tmp_path / "net.data").read_bytes() == weights


def test_inspect_gives_shapes_as_far_as_they_are_known(dynamic, planish):
    def shapes(*flags):
        report = json.loads(planish("inspect", dynamic, "--json", *flags).stdout)
        return [tensor["shape"] for tensor in report["inputs"] + report["outputs"]]

    assert shapes() == [[-1, 3, -1, -1], [-1, 4, -1, -1]]
    assert shapes("--shape", "2x3x9x11") == [[2, 3, 9, 11], [2, 4, 7, 9]]
    assert "x:0  float32[?,3,?,?]" in planish("inspect", dynamic).stdout
    assert '"x:0"' in planish("inspect", dynamic, "--shape", "x:2x3x9x11", status=1).stderr


def test_inspect_shows_an_engines_options_and_targets(device, dynamic, planish):
    flags = ["--precision", "fp16", "--shape", "1x3x8x8", "--max-shape", "4x3x16x16"]
    planish("build", dynamic, "-o", "e", "--device", device, *flags)
    report = json.loads(planish("inspect", "e", "--json").stdout)
    profile = {"min": {}, "opt": {"x:0": [1, 3, 8, 8]}, "max": {"x:0": [4, 3, 16, 16]}}
    assert (report["format"], report["options"]) == ("engine", {"precision": "fp16", "profiles": [profile]})
    [target] = report["targets"]
    text = planish("inspect", "e").stdout
    assert target["kind"] in text
    assert "[4,3,16,16]" in text


def test_inspect_opens_a_model_that_cannot_be_built(planish, tmp_path):
    g = Graph()
    onnx.save(g.model(g.Frobnicate(g.input("x", [2]), domain="com.example")), tmp_path / "net.onnx")
    done = planish("inspect", "net.onnx", "--json")
    assert json.loads(done.stdout)["ops"] == {"com.example.Frobnicate": 1}
    assert "Frobnicate" in done.stderr
