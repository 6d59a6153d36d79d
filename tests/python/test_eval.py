"""`eval` scores as pycocotools does, on data sets as people keep them."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image, ImageOps

from test_detect import MODEL, PICTURE, TRUTH

NAMES = ["circle", "square", "triangle"]
SIZE = np.array([640, 480])


def label_lines():
    boxes = [(np.reshape(found["box"], (2, 2)) / SIZE, found["class"]) for found in TRUTH]
    return "".join(" ".join(map(str, [number, *box.mean(0), *box[1] - box[0]])) + "\n" for box, number in boxes)


def write(root, files):
    for name, contents in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if contents == PICTURE:
            shutil.copy(PICTURE, root / name)
        else:
            (root / name).write_bytes(contents if isinstance(contents, bytes) else contents.encode())


def coco_file(categories=None, file_name="a.png"):
    """Of the example's picture. `categories` has names by id."""
    categories = categories or dict(enumerate(NAMES, 1))
    ids = {name.lower(): number for number, name in categories.items()}
    boxes = [[*found["box"][:2], *np.subtract(found["box"][2:], found["box"][:2]).tolist()] for found in TRUTH]
    return {
        "images": [{"id": 7, "file_name": file_name, "width": 640, "height": 480}],
        "categories": [{"id": number, "name": name} for number, name in categories.items()],
        "annotations": [
            {"image_id": 7, "category_id": ids[found["label"]], "bbox": box}
            for found, box in zip(TRUTH, boxes, strict=True)
        ],
    }


@pytest.fixture
def evaluate(planish):
    def call(*arguments, model=MODEL, status=0):
        return json.loads(planish("eval", model, *arguments, "--json", "--no-tune", status=status).stdout)

    return call


def test_it_equals_pycocotools(device, evaluate, tmp_path):
    """The labels are moved, resized, doubled, dropped and made crowds, so that every rule of matching has its turn."""
    coco = pytest.importorskip("pycocotools.coco")
    cocoeval = pytest.importorskip("pycocotools.cocoeval")
    random = np.random.RandomState(0)
    labels = coco_file({4: "triangle", 2: "circle", 30: "square", 9: "star"})
    objects, labels["images"], labels["annotations"] = labels["annotations"], [], []
    for image_id in random.permutation(12).tolist():
        mirrored = image_id % 2 == 1  # Pictures repeat, so scores tie.
        (ImageOps.mirror if mirrored else Image.Image.copy)(Image.open(PICTURE)).save(tmp_path / f"{image_id}.png")
        labels["images"].append({"id": image_id, "file_name": f"{image_id}.png"})
        for found in random.choice(objects, len(objects) * (image_id != 5)):
            x, y, w, h = (found["bbox"] + random.normal(0, 4, 4)).tolist()
            crowd = int(random.rand() < 0.15)
            box = [(640 - x - w if mirrored else x) - 40 * crowd, y, w + 80 * crowd, h]
            entry = {"id": len(labels["annotations"]) + 1, "image_id": image_id, "iscrowd": crowd, "area": w * h}
            category = 9 if random.rand() < 0.05 else found["category_id"]
            labels["annotations"].append(entry | {"bbox": box, "category_id": category})
    (tmp_path / "labels.json").write_text(json.dumps(labels | {"info": {}}))

    flags = ["--conf", "0", "--iou", "0.9", "--max-detections", "500", "--device", device]
    found = evaluate("labels.json", "--save-detections", "boxes.json", *flags)

    truth = coco.COCO(tmp_path / "labels.json")
    judge = cocoeval.COCOeval(truth, truth.loadRes(str(tmp_path / "boxes.json")), "bbox")
    judge.evaluate()
    judge.accumulate()
    precision = judge.eval["precision"][..., 0, -1]  # [threshold, recall, category]
    assert 0.05 < precision.mean() < 0.5
    assert [found["map50"], found["map50_95"]] == pytest.approx([precision[0].mean(), precision.mean()], abs=1e-6)
    assert [entry["class"] for entry in found["classes"]] == [2, 4, 9, 30]
    assert [entry["map50"] for entry in found["classes"]] == pytest.approx(precision[0].mean(0), abs=1e-6)
    assert [entry["map50_95"] for entry in found["classes"]] == pytest.approx(precision.mean((0, 1)), abs=1e-6)


LINES = label_lines()
OUTLINES = "".join(
    " ".join(map(str, [found["class"], *(np.take(found["box"], [0, 1, 2, 1, 2, 3]) / np.tile(SIZE, 3))])) + "\n"
    for found in TRUTH
)
VAL = {"set/images/val/é a.PNG": PICTURE, "set/labels/val/é a.txt": LINES, "set/images/train/b.png": PICTURE}
ROBOFLOW = {"set/valid/images/a.png": PICTURE, "set/valid/labels/a.txt": LINES}
UNTIDY = "\ufeff" + LINES.replace(" ", " \t").replace("\n", " \r\n\r\n")
SWAPPED = "".join(f"{2 - int(line[0])}{line[1:]}\n" for line in LINES.splitlines())

# What is given as DATASET, and the files.
LAYOUTS = {
    "split_folder": ("set", VAL),
    "images_folder": ("set/images/val", VAL),
    "beside": ("set", {"set/a.png": PICTURE, "set/a.txt": LINES, "set/._a.png": b"\0"}),
    "untidy_labels": ("set", {"set/a.png": PICTURE, "set/a.txt": UNTIDY}),
    "outlines": ("set", {"set/a.png": PICTURE, "set/a.txt": OUTLINES}),
    "key_points": (
        "set",
        {
            "set/a/a.png": PICTURE,
            "set/a/a.txt": LINES.replace("\n", " 0.5 0.5 2\n"),
            "set/data.yaml": "val: a\nkpt_shape: [1, 3]",
        },
    ),
    "yaml": ("x/d.yml", VAL | {"x/d.yml": f"\ufeffpath: ../set\r\nval: [images/val] # é\r\nnames: {NAMES}\r\n"}),
    "yaml_that_moved": ("set/d.yaml", VAL | {"set/d.yaml": "path: D:\\me\\data\nval: images\\val\n"}),
    "roboflow": ("set", ROBOFLOW | {"set/data.yaml": f"val: ../valid/images\nnc: 3\nnames: {NAMES}\n"}),
    "other_order": (
        "set",
        {
            "set/a/a.png": PICTURE,
            "set/a/a.txt": SWAPPED,
            "set/data.yaml": "val: a\nnames: {2: circle, 1: square, 0: Triangle}",
        },
    ),
    "list": ("set/val.txt", VAL | {"set/val.txt": "/home/me/set/images/val/é a.PNG\r\n\r\n"}),
    "coco": (
        "annotations/instances_val2017.json",
        {"val2017/a.png": PICTURE, "annotations/instances_val2017.json": json.dumps(coco_file())},
    ),
    "coco_roboflow": (
        "set/_a.coco.json",
        {"set/a.png": PICTURE, "set/_a.coco.json": json.dumps(coco_file(dict(enumerate(["shapes", *NAMES]))))},
    ),
    "coco_other_names": (
        "a.json",
        {"x/a.png": PICTURE, "a.json": "\ufeff" + json.dumps(coco_file(file_name="x\\a.png")).replace("square", "box")},
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_objects(layout, evaluate, tmp_path):
    dataset, files = LAYOUTS[layout]
    write(tmp_path, files)
    found = evaluate(dataset)
    assert (found["images"], found["objects"], found["map50"]) == (1, len(TRUTH), 1)
    assert found["map50_95"] > 0.8


def with_labels(text):
    return "set", {"set/a.png": PICTURE, "set/a.txt": text}


def with_coco(**changes):
    return "a.json", {"a.png": PICTURE, "a.json": json.dumps(coco_file() | changes)}


FAULTS = {
    "pixels": (*with_labels("\n0 120 80 30 30"), ["a.txt, line 2", "between 0 and 1"]),
    "decimal_commas": (*with_labels("0 0,5 0,5 0,1 0,1"), ["a.txt, line 1", "decimal point"]),
    "utf16": (*with_labels(LINES.encode("utf-16")), ["a.txt", "UTF-16"]),
    "with_scores": (*with_labels("0 .5 .5 .1 .1 .9"), ["6 numbers"]),
    "class_too_high": (*with_labels("3 .5 .5 .1 .1"), ["no class 3", "from 0"]),
    "no_labels": ("set", {"set/a.png": PICTURE}, ["labels/NAME.txt"]),
    "no_pictures": ("set", {"set/a.txt": LINES}, ["no pictures"]),
    "no_such_path": ("set", {}, ["set", "No such file"]),
    "yaml_tabs": ("d.yaml", {"d.yaml": "names:\n\t0: a\n"}, ["d.yaml, line 2", "tabs"]),
    "yaml_count": ("d.yaml", {"d.yaml": "nc: 2\nnames: [a]\n"}, ["nc is 2"]),
    "yaml_lost": ("d.yaml", {"d.yaml": "val: images/val\n"}, ["images/val", "path:"]),
    "other_classes": (
        "set",
        ROBOFLOW | {"set/data.yaml": "val: valid\nnames: [a, b, c, d]"},
        ['"circle"', '"a"', "--names"],
    ),
    "json_cut_short": ("a.json", {"a.json": json.dumps(coco_file())[:-9]}, ["a.json is not JSON"]),
    "json_results": ("a.json", {"a.json": "[]"}, ["categories"]),
    "json_no_box": (*with_coco(annotations=[{"image_id": 7, "category_id": 1}]), ["annotations[0]", "bbox"]),
    "json_no_image": (*with_coco(images=[]), ["no image has the id 7"]),
    "json_lost": (*with_coco(images=[{"id": 7, "file_name": "b.png"}]), ["b.png", "--images"]),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_data_set_is_explained(fault, planish, tmp_path):
    dataset, files, words = FAULTS[fault]
    write(tmp_path, files)
    message = planish("eval", MODEL, dataset, status=1).stderr
    assert all(word in message for word in words), message


def test_an_unreadable_picture_is_left_out_and_an_unlabelled_one_counts(planish, evaluate, tmp_path):
    write(tmp_path, {"0.jpg": "", "a.png": PICTURE, "b.png": PICTURE, "b.txt": LINES, "c.webp": "RIFF", "c.txt": LINES})
    found = evaluate(".", status=1)
    assert (found["images"], found["unreadable"], found["objects"]) == (2, 2, len(TRUTH))
    assert found["map50"] == pytest.approx(0.5, abs=1e-6)  # Each box comes first from a.png, where it is wrong.
    done = planish("eval", MODEL, ".", "--no-tune", status=1)
    assert "0.jpg" in done.stderr and "c.webp" in done.stderr
    assert done.stdout.splitlines()[-1].split()[:4] == ["All", "classes", str(len(TRUTH)), "0.5000"]


def test_the_labels_are_not_overwritten(planish, tmp_path):
    write(tmp_path, with_coco()[1])
    assert "another path" in planish("eval", MODEL, "a.json", "--save-detections", "./a.json", status=1).stderr


@pytest.mark.parametrize(
    ("model", "precision", "wanted"),
    [
        ("yolov5n/yolov5n_static.onnx", "fp32", 0.3497),
        ("yolov5n/yolov5n_static.onnx", "fp16", 0.3497),
        ("darknet/yolo-fastest-1.1.cfg", "fp32", 0.1716),
        ("darknet/yolo-fastest-1.1-xl.cfg", "fp32", 0.2331),
    ],
)
def test_trained_models_score_as_in_their_own_runtimes(model, precision, wanted, device, zoo, evaluate):
    if (device, precision) == ("cpu", "fp16"):
        pytest.skip("the CPU computes fp16 as fp32")
    found = evaluate(zoo / "coco128", "--device", device, "--precision", precision, model=zoo / model)
    assert (found["images"], found["objects"], len(found["classes"])) == (128, 929, 71)
    assert found["map50_95"] == pytest.approx(wanted, abs=0.005)
