"""The files that `detect` writes say what its JSON lines say."""

import json
import os
import pty
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
MODEL, PICTURE = EXAMPLES / "shapes.onnx", EXAMPLES / "shapes.png"
FLAGS = ["--json", "--no-tune", "--device", "cpu"]


@pytest.fixture
def detect(planish):
    def call(model, *arguments):
        return [json.loads(line) for line in planish("detect", model, *FLAGS, *arguments).stdout.splitlines()]

    return call


def test_yolo_text(detect, tmp_path):
    Image.new("RGB", (64, 64)).save(tmp_path / "shapes.jpg")
    [result, _] = detect(MODEL, PICTURE, "shapes.jpg", "--save-yolo", "labels")
    rows = np.loadtxt(tmp_path / "labels/shapes.txt")
    corners = np.hstack([rows[:, 1:3] - rows[:, 3:] / 2, rows[:, 1:3] + rows[:, 3:] / 2]) * [640, 480, 640, 480]
    assert corners == pytest.approx(np.array([found["box"] for found in result["detections"]]), abs=0.01)
    assert (tmp_path / "labels/shapes-2.txt").read_text() == ""

    [result] = detect(MODEL, PICTURE, "--save-yolo", "labels", "--yolo-scores", "--track")
    expected = [[found["class"], found["score"], found["track"]] for found in result["detections"]]
    assert np.loadtxt(tmp_path / "labels/shapes.txt")[:, [0, 5, 6]].tolist() == expected


@pytest.mark.parametrize(("names", "ids"), [(["0042.png", "7.png"], [42, 7]), (["7.png", "07.png"], [1, 2])])
def test_coco_json(names, ids, detect, tmp_path):
    for name in names:
        (tmp_path / name).symlink_to(PICTURE)
    results = detect(MODEL, *names, "--save-coco", "new/coco.json")
    coco = json.loads((tmp_path / "new/coco.json").read_text())
    assert coco["images"] == [
        {"id": k, "file_name": name, "width": 640, "height": 480} for k, name in zip(ids, names, strict=True)
    ]
    labels = {category["id"]: category["name"] for category in coco["categories"]}
    assert labels == {1: "circle", 2: "square", 3: "triangle"}
    expected = [(k, found) for k, result in zip(ids, results, strict=True) for found in result["detections"]]
    for number, (entry, (image, found)) in enumerate(zip(coco["annotations"], expected, strict=True), 1):
        x, y, width, height = entry["bbox"]
        assert [x, y, x + width, y + height] == pytest.approx(found["box"], abs=0.02)
        assert (entry["id"], entry["image_id"], entry["score"]) == (number, image, found["score"])
        assert labels[entry["category_id"]] == found["label"]


def test_coco_json_never_replaces_a_source(planish, tmp_path):
    (tmp_path / "a.png").write_bytes(PICTURE.read_bytes())
    assert "overwrite" in planish("detect", MODEL, *FLAGS, "a.png", "--save-coco", "./a.png", status=1).stderr


def test_labels_are_drawn_in_their_own_letters(planish, tmp_path):
    def drawn(name):
        (tmp_path / "names").write_text(f"{name}\nb\nc\n")
        log = planish("detect", MODEL, *FLAGS, PICTURE, "--names", "names", "--save", "out").stderr
        return (tmp_path / "out/shapes.png").read_bytes(), "--font" in log

    pictures, warned = zip(*map(drawn, ["é", "è", "ж", "圆"]), strict=True)
    assert len(set(pictures)) == 4
    assert warned == (False, False, False, True)


@pytest.mark.parametrize(
    "contents", [b"", b"\0\1\0\0" + b"\0\x20" * 100, PICTURE.read_bytes()], ids=["empty", "cut", "png"]
)
def test_a_bad_font_is_refused(contents, planish, tmp_path):
    (tmp_path / "a.ttf").write_bytes(contents)
    assert "a.ttf: it is not a whole" in planish("detect", MODEL, *FLAGS, PICTURE, "--font", "a.ttf", status=1).stderr


def test_a_terminal_shows_a_progress_bar(program):
    screen, terminal = pty.openpty()
    subprocess.run(
        [program, "detect", MODEL, *FLAGS, *[PICTURE] * 3], stdout=subprocess.DEVNULL, stderr=terminal, check=True
    )
    shown = os.read(screen, 4096).decode()
    os.close(terminal)
    os.close(screen)
    assert "detecting [########                ] 1/3" in shown
    assert shown.endswith("\r\033[K")
