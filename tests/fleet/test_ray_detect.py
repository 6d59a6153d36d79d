"""`planish ray detect`, on a cluster of two nodes."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet
import pytest
from commands import SCENE, SHAPES, detect_alone, processes, run, started, wait_for
from PIL import Image

KINDS = 8
WORKER = "ray::MapWorker"
BUSY_WORKER = "ray::MapWorker(MapBatches(FolderWorker)).submit"


def fill(folder, count):
    """Returns what each picture should give."""
    folder.mkdir()
    for kind in range(KINDS):
        Image.open(SCENE).crop((20 * kind, 0, 640, 480)).reduce(2).save(folder / f"{kind}.jpg")
    for number in range(KINDS, count):
        os.link(folder / f"{number % KINDS}.jpg", folder / f"{number}.jpg")
    kinds = detect_alone(SHAPES, *(folder / f"{kind}.jpg" for kind in range(KINDS)))
    assert all(kind["detections"] for kind in kinds)
    return [kinds[number % KINDS] | {"source": f"{number}.jpg"} for number in range(count)]


def by_source(results):
    return sorted(results, key=lambda result: result["source"])


def lines_in(folder):
    return [json.loads(line) for part in folder.glob("*.jsonl") for line in part.read_bytes().splitlines()]


def node_of(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1]  # Its parent is the node's raylet.


def test_each_picture_has_one_result_though_a_worker_is_killed(cluster, tmp_path):
    expected, out = fill(tmp_path / "in", 1280), tmp_path / "out"
    with started("detect", SHAPES, tmp_path / "in", "-o", out, "--address", cluster) as job:
        victim = wait_for(lambda: list(out.glob("part-*")) and processes(BUSY_WORKER))[0]
        os.kill(victim, signal.SIGSTOP)  # The job cannot end without its task, however late the other worker starts.
        wait_for(lambda: len(set(map(node_of, processes(WORKER)))) == 2)
        assert 0 < pyarrow.parquet.read_table(out).num_rows < 1280
        os.kill(victim, signal.SIGKILL)
        summary = job.communicate(timeout=240)[0]
    assert job.returncode == 0
    assert json.loads(summary) == {"pictures": 1280, "skipped": 0, "written": 1280, "failed": 0}
    rows = pyarrow.parquet.read_table(out).to_pylist()
    for row in rows:
        row["detections"] = [{key: x for key, x in found.items() if x is not None} for found in row["detections"]]
    assert by_source(rows) == by_source(expected)
    assert json.loads(run("detect", SHAPES, tmp_path / "in", "-o", out).stdout)["skipped"] == 1280


def test_a_killed_job_goes_on_with_what_is_missing(cluster, tmp_path):
    folder, out = tmp_path / "in", tmp_path / "out"
    expected = fill(folder, 320)
    job = ["detect", SHAPES, folder, "-o", out, "--format", "jsonl", "--address", cluster]
    with started(*job) as first:
        wait_for(lambda: list(out.glob("part-*")))
        first.send_signal(signal.SIGSTOP)
        assert "another run is writing" in run(*job, status=1).stderr
    before = {part: part.read_bytes() for part in out.glob("part-*")}
    done = len(lines_in(out))
    assert 0 < done < 320

    (folder / "2024").mkdir()
    for name, shown in ('2024/"é\u2028\n.JPG', None), ("\udcfe.jpg", r"\xfe.jpg"), ("\udcff.jpg", r"\xff.jpg"):
        shutil.copy(folder / "0.jpg", folder / name)
        expected.append(expected[0] | {"source": shown or name})
    (folder / "cut.jpg").write_bytes((folder / "0.jpg").read_bytes()[:2000])
    (folder / "text.png").write_text("no picture")
    (folder / "gone.jpg").symlink_to("nowhere")
    os.mkfifo(folder / "pipe.jpg")
    (folder / ".hidden.jpg").touch()
    (out / ".unfinished").write_text('{"source": "31')
    again = run(*job, status=1)
    assert json.loads(again.stdout) == {"pictures": 327, "skipped": done, "written": 323 - done, "failed": 4}
    for cause in "cut.jpg: image file is truncated", "text.png: it is not a", "gone.jpg: No such file", "pipe.jpg: ":
        assert cause in again.stderr
    assert by_source(lines_in(out)) == by_source(expected)
    assert all(part.read_bytes() == data for part, data in before.items())

    assert 'conf was null and is now "0.5"' in run(*job, "--conf", "0.5", status=1).stderr
    assert "do not fit on nodes of [1, 1] cores" in run(*job, "--workers", "3", status=1).stderr
    (out / "part-0.jsonl").write_text('{"source": "31')
    assert "part-0.jsonl is damaged" in run(*job, status=1).stderr


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ([SHAPES, SCENE.parent, "--conf", "7"], 2, "--conf"),
        ([SHAPES, SCENE.parent / "absent"], 1, "absent: No such file"),
        ([SHAPES, SCENE.parent], 1, "holds other files"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(tmp_path, arguments, status, cause):
    (tmp_path / "mine.txt").touch()
    assert cause in run("detect", *arguments, "-o", tmp_path, status=status).stderr
    assert os.listdir(tmp_path) == ["mine.txt"]


def test_a_worker_that_cannot_start_ends_the_job_with_the_cause(cluster, tmp_path):
    done = run("detect", SHAPES, SCENE.parent, "-o", tmp_path, "--address", cluster, "--precision", "int8", status=1)
    assert "cannot start: int8" in done.stderr
    assert os.listdir(tmp_path) == ["_settings.json"]


def test_a_job_does_not_go_on_with_other_names(cluster, tmp_path):
    fill(tmp_path / "in", KINDS)
    job = ["detect", SHAPES, tmp_path / "in", "-o", tmp_path / "out", "--address", cluster, "--names"]
    (names := tmp_path / "names.txt").write_text("a\nb\nc\n")
    run(*job, names)
    assert json.loads(run(*job, shutil.copy(names, tmp_path / "moved.txt")).stdout)["skipped"] == KINDS
    names.write_text("c\nb\na\n")
    assert "another job: names was" in run(*job, names, status=1).stderr


def test_a_job_can_require_tuning(cluster, tuned_engine, tmp_path):
    flags = [SCENE.parent, "-o", tmp_path, "--address", cluster, "--require-tuned"]
    assert "cannot start: --require-tuned: " in run("detect", SHAPES, *flags, status=1).stderr
    assert json.loads(run("detect", tuned_engine, *flags).stdout)["written"]


def test_without_the_extra_the_error_names_it():
    script = "import sys, planish.__main__; sys.modules['ray'] = None; planish.__main__.main()"
    done = subprocess.run([sys.executable, "-c", script, "ray", "serve", SHAPES], capture_output=True, text=True)
    assert done.returncode == 1 and done.stderr.endswith("pip install 'planish[ray]'\n")
