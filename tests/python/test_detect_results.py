"""The files that `detect` writes say what its JSON lines say."""

import json
import os
import pty
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask

from cases.models import f32
from test_heads import SIDE, Network, yolov8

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


@pytest.fixture
def all_results(detect, tmp_path):
    """Of a model on a black picture: the first object in JSON, YOLO text (in pixels) and COCO; and what was drawn."""

    def call(network, *flags):
        Image.new("RGB", (2 * SIDE, 2 * SIDE)).save(tmp_path / "a.png")
        files = ["--save", "out", "--save-yolo", "out", "--save-coco", "out/coco.json"]
        [result] = detect(network.save(tmp_path / "net.onnx"), "a.png", "--max-detections", 1, *files, *flags)
        [line] = (tmp_path / "out/a.txt").read_text().splitlines()
        [entry] = json.loads((tmp_path / "out/coco.json").read_text())["annotations"]
        drawn = np.asarray(Image.open(tmp_path / "out/a.png")).any(2)
        return result["detections"][0], f32(line.split()[1:]) * 2 * SIDE, entry, drawn

    return call


@pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")
def test_masks(all_results):
    """The box spans cells 2.5 to 7.5 by 5 to 10. In it are a speck, and below that a ring with a foot."""
    prototype = np.full((1, 1, 16, 16), -1, np.float32)
    prototype[..., 7:10, 3:6] = prototype[..., 9, 6] = prototype[..., 5, 6] = 1
    prototype[..., 8, 4] = -1
    found, yolo, entry, drawn = all_results(yolov8(np.ones((4, 1)), task="segment").gives(output1=prototype))
    mask = coco_mask.decode(found["mask"])
    assert (mask[4::8, 4::8] == (prototype[0, 0] > 0)).all()
    assert found["mask"]["counts"] == coco_mask.encode(mask)["counts"].decode()
    assert (entry["segmentation"], entry["area"]) == (found["mask"], mask.sum())
    assert (drawn[44:76, 24:56] == mask[44:76, 24:56]).all()
    mask[:52], mask[60:76, 28:44] = 0, 1
    assert (coco_mask.decode(coco_mask.frPyObjects([yolo.round().tolist()], *mask.shape))[..., 0] == mask).all()


def test_poses(all_results):
    points = np.tile([15, 30, 0.75, 25, 30, 0.25], (4, 1))
    found, yolo, entry, drawn = all_results(yolov8(points, task="pose", kpt_shape="[2, 3]"))
    assert found["keypoints"] == [[30, 60, 0.75], [50, 60, 0.25]]
    assert yolo == pytest.approx([40, 60, 40, 40, 30, 60, 0.75 * 2 * SIDE, 50, 60, 0.25 * 2 * SIDE], abs=0.01)
    assert entry["keypoints"] == [30, 60, 2, 50, 60, 1]
    assert (drawn[60, 30], drawn[60, 50]) == (True, False)


def test_oriented_boxes(all_results):
    angle = np.arctan2(3, 4)
    found, yolo, entry, drawn = all_results(yolov8(np.full((4, 1), angle), task="obb"))
    assert found["oriented"] == pytest.approx([40, 60, 40, 40, angle], abs=1e-4)
    corners = [36, 32, 68, 56, 44, 88, 12, 64]
    assert yolo == pytest.approx(corners, abs=0.01)
    assert entry["segmentation"] == [corners]
    assert (drawn[72, 56], drawn[87, 67]) == (True, False)


def test_a_classifier(planish, tmp_path):
    model = Network(task="classify", names="['a', 'b c']").gives(y=np.log(f32([[1, 3]]))).save(tmp_path / "net.onnx")
    lines = planish("detect", model, PICTURE, "--no-tune", "--save-yolo", "out").stdout.splitlines()
    assert lines[1:3] == ["  b c  0.75", "  a    0.25"]
    assert (tmp_path / "out/shapes.txt").read_text() == "0.75000 b c\n0.25000 a\n"
    assert "no objects to track" in planish("detect", model, PICTURE, "--track", status=1).stderr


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
