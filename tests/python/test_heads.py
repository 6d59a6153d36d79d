"""Each family's outputs, written by hand, come out of `detect` as the same two objects."""

import json

import numpy as np
import onnx
import pytest
from PIL import Image

from cases.models import Graph, f32

SIDE = 64
CELLS = [(x, y, stride) for stride in (8, 16, 32) for y in range(SIDE // stride) for x in range(SIDE // stride)]
# In the frame: two objects, one that the first suppresses, and one that scores too little.
CORNERS = f32([[10, 20, 30, 40], [36, 18, 60, 44], [11, 20, 31, 40], [0, 16, 8, 24]])
CENTRES = np.hstack([(CORNERS[:, :2] + CORNERS[:, 2:]) / 2, CORNERS[:, 2:] - CORNERS[:, :2]])
SCORES, CLASSES = f32([0.9, 0.6, 0.8, 0.2]), np.array([2, 0, 2, 1])
BY_CLASS = f32(np.eye(3)[CLASSES] * SCORES[:, None])
LISTED = f32(np.column_stack([CORNERS, SCORES, CLASSES]))
FINAL = [1, 0, 3]  # What is left after a model's own NMS.
ULTRALYTICS = {"task": "detect", "names": "{0: 'a', 1: 'b', 2: 'c'}"}
# From the frame to the picture, which is 128x64.
LETTERBOX, STRETCH, CORNER = (2, 2, 16), (2, 1, 0), (2, 2, 0)


def padded(rows, count):
    return np.pad(f32(rows), [(0, count - len(rows))] + [(0, 0)] * (np.ndim(rows) - 1))[None]


class Network(Graph):
    """Its outputs are given, but are not constants."""

    def __init__(self, shape=(1, 3, SIDE, SIDE), dtype=np.float32, **metadata):
        super().__init__()
        self.metadata = metadata
        self.image = self.input("images", shape, dtype)
        self.always = self.Less(self.ReduceMin(self.Cast(self.image, to=1), keepdims=0), 1e9)

    def given(self, value):
        return self.Where(self.always, value, np.zeros_like(value))

    def gives(self, **outputs):
        for name, value in outputs.items():
            dtype = getattr(value, "dtype", np.float32)
            self.output(self.Identity(value if isinstance(value, str) else self.given(value), out=name), dtype)
        return self

    def save(self, path):
        model = self.model()
        onnx.helper.set_model_props(model, self.metadata)
        onnx.save(model, path)
        return path


def logit(p):
    return f32(np.log(p / (1 - p)))


def yolov5(**metadata):
    rows = np.column_stack([CENTRES, np.full(4, 0.95), BY_CLASS / 0.95])
    return Network(**metadata).gives(output0=padded(rows, 3 * len(CELLS)))


def yolov7_raw():
    """Each box is in its cell of stride 16, on the second anchor of YOLOv5's, which is 62x45."""
    levels = {stride: np.full((1, 3, SIDE // stride, SIDE // stride, 8), -20, np.float32) for stride in (32, 8, 16)}
    for box, scores in zip(CENTRES[FINAL], BY_CLASS[FINAL], strict=True):
        x, y = cell = (box[:2] // 16).astype(int)
        fields = [*(box[:2] / 16 - cell + 0.5) / 2, *np.sqrt(box[2:] / [62, 45]) / 2, 0.95, *(scores / 0.95 + 1e-9)]
        levels[16][0, 1, y, x] = logit(np.array(fields))
    return Network().gives(**{f"level{stride}": level for stride, level in levels.items()})


def yolov8(*extras, **metadata):
    return Network(**metadata).gives(output0=padded(np.hstack([CENTRES, BY_CLASS, *extras]), len(CELLS)).mT.copy())


def yolox():
    rows, cells = np.zeros((1, len(CELLS), 4), np.float32), [3, 70, 83, 9]
    grid = f32(CELLS)[cells]
    rows[0, cells] = np.hstack([CENTRES[:, :2] / grid[:, 2:] - grid[:, :2], np.log(CENTRES[:, 2:] / grid[:, 2:])])
    scores = np.full_like(rows, -20)
    scores[0, cells] = logit(np.column_stack([np.full(4, 0.95), BY_CLASS / 0.95 + 1e-9]))
    g = Network()
    return g.gives(output=g.Concat(g.given(rows), g.Sigmoid(g.given(scores)), axis=2))


def deepstream():
    g = Network()
    scores = g.given(padded(BY_CLASS, len(CELLS)))
    best = [g.ReduceMax(scores, axes=[2]), g.Cast(g.ArgMax(scores, axis=2), to=1)]
    return g.gives(output=g.Concat(g.given(padded(CORNERS, len(CELLS))), *best, axis=2))


def efficient_nms():
    """The last row is past the count."""
    rows = LISTED[None, [0, 1, 2]]
    return Network().gives(
        det_classes=np.int32(rows[..., 5]), num_dets=np.int32([[2]]), det_boxes=rows[..., :4], det_scores=rows[..., 4]
    )


def rtdetr(rows):
    return Network(head="RTDETRDecoder", **ULTRALYTICS).gives(output0=padded(rows[FINAL], 300))


def original_rtdetr():
    g = Network()
    sizes = g.Cast(g.input("orig_target_sizes", [1, 2], np.int64), to=1)
    boxes = g.Mul(g.given(CORNERS[None, FINAL] / SIDE), g.Concat(sizes, sizes, axis=1))
    return g.gives(labels=CLASSES[None, FINAL], boxes=boxes, scores=SCORES[None, FINAL])


def queries(logits, g=None):
    return (g or Network()).gives(logits=f32(logits), pred_boxes=padded(CENTRES[FINAL] / SIDE, 100))


def detr(g=None):
    scores = padded(BY_CLASS[FINAL], 100) + 1e-9
    return queries(np.log(np.dstack([scores, 1 - scores.sum(2)])), g)


def masked_detr():
    """As Optimum exports it. It finds nothing unless the mask is all ones."""
    g = Network(("batch", 3, SIDE, SIDE))
    ones = g.ReduceSum(g.input("pixel_mask", ["batch", 5, "width"], np.int64), keepdims=0)
    g.always = g.And(g.always, g.Equal(ones, 5 * SIDE))
    return detr(g)


def ssd():
    rows = LISTED[None, [0, 1, 2]]
    outputs = {"detection_boxes": rows[..., [1, 0, 3, 2]] / SIDE, "detection_classes": rows[..., 5]}
    outputs |= {"detection_scores": rows[..., 4], "num_detections": f32([2])}
    return Network((1, SIDE, SIDE, 3), np.uint8).gives(**{f"{name}:0": value for name, value in outputs.items()})


HEADS = {
    "yolov5": (yolov5, LETTERBOX),
    "yolov7 raw": (yolov7_raw, LETTERBOX, "--anchors", "yolov7-tiny"),
    "yolov7 nms": (
        lambda: Network().gives(output=f32(np.column_stack([[0, 0, 1], LISTED[:3, [0, 1, 2, 3, 5, 4]]]))),
        *(LETTERBOX, "--head", "yolov7-nms"),
    ),
    "efficient nms": (efficient_nms, LETTERBOX),
    "yolov8": (yolov8, LETTERBOX),
    "yolov10": (lambda: Network(**ULTRALYTICS).gives(output0=padded(LISTED[FINAL], 300)), LETTERBOX),
    "deepstream": (deepstream, LETTERBOX),
    "yolox": (yolox, CORNER),
    "rtdetr": (lambda: rtdetr(np.hstack([CENTRES / SIDE, BY_CLASS])), STRETCH),
    "rtdetr listed": (lambda: rtdetr(np.hstack([CENTRES / SIDE, LISTED[:, 4:]])), STRETCH),
    "rtdetr logits": (lambda: queries(logit(padded(BY_CLASS[FINAL], 100) + 1e-9)), STRETCH, "--head", "rtdetr"),
    "rtdetr original": (original_rtdetr, STRETCH),
    "torchvision": (
        lambda: Network().gives(a=CORNERS[FINAL], b=SCORES[FINAL], c=CLASSES[FINAL]),
        STRETCH,
        "--head",
        "lists",
    ),
    "detr": (detr, STRETCH),
    "detr with a mask": (masked_detr, STRETCH),
    "ssd": (ssd, STRETCH),
    "by metadata": (lambda: yolov5(**{"planish.resize": "stretch"}), STRETCH),
    "by flag": (lambda: yolov5(**{"planish.resize": "stretch"}), CORNER, "--resize", "corner"),
}


def in_picture(points, mapping):
    across, down, top = mapping
    return np.clip((np.reshape(points, (-1, 2)) - [0, top]) * [across, down], 0, [128, 64]).ravel()


@pytest.fixture
def detect(planish, tmp_path):
    Image.new("RGB", (128, 64), "red").save(tmp_path / "red.png")

    def call(model, *flags):
        model = model.save(tmp_path / "net.onnx") if isinstance(model, Network) else model
        return json.loads(planish("detect", model, "red.png", "--json", "--no-tune", *flags).stdout)["detections"]

    return call


def pixels_of(mask):
    """COCO's run lengths: groups of 5 bits, each run after the third as its difference from the last but one."""
    runs, value, shift = [], 0, 0
    for code in (ord(letter) - 48 for letter in mask["counts"]):
        value, shift = value | (code & 31) << shift, shift + 5
        if not code & 32:
            runs.append(value - ((code & 16) << (shift - 4)) + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return np.repeat(np.arange(len(runs)) % 2, runs).reshape(mask["size"], order="F")


def assert_are(found, rows, mapping=LETTERBOX):
    assert [x["class"] for x in found] == list(CLASSES[rows])
    assert [x["score"] for x in found] == pytest.approx(SCORES[rows], abs=1e-4)
    assert np.ravel([x["box"] for x in found]) == pytest.approx(in_picture(CORNERS[rows], mapping), abs=0.02)


@pytest.mark.parametrize("name", HEADS)
def test_a_head_in_a_model_and_in_each_kind_of_engine(name, device, detect, planish, tmp_path):
    make, mapping, *flags = HEADS[name]
    model, on = make().save(tmp_path / "net.onnx"), ["--device", device]
    assert_are(detect(model, *flags, *on), [0, 1], mapping)
    for kind in [], ["--nms"], ["--frames", "nv12"]:
        planish("build", model, "-o", "e", "--no-tune", *kind, *(flags if kind else []), *on)
        assert_are(detect("e", *([] if kind else flags), *on, "--conf", 0.3), [0, 1], mapping)


@pytest.mark.parametrize(
    ("flags", "rows"),
    [
        (["--conf", 0.1], [0, 1, 3]),
        (["--conf", 0.6], [0]),
        (["--iou", 0.95], [0, 2, 1]),
        (["--class-conf", "b:0.1", "--class-conf", "0:0.7"], [0, 3]),
        (["--class-iou", "c:1"], [0, 2, 1]),
        (["--max-detections", 1], [0]),
        (["--max-candidates", 2], [0]),
    ],
)
def test_the_thresholds(flags, rows, device, detect):
    assert_are(detect(yolov8(**ULTRALYTICS), *flags, "--device", device), rows)


def test_thresholds_come_from_a_flag_else_the_engine_else_the_metadata(detect, planish, tmp_path):
    model = yolov8(**{"planish.conf": "0.7", "planish.class_conf": "1:0.1"}).save(tmp_path / "net.onnx")
    assert_are(detect(model), [0, 3])
    planish("build", model, "-o", "e", "--nms", "--conf", 0.5)
    assert_are(detect("e"), [0, 1])
    assert_are(detect("e", "--conf", 0.85), [0])


def test_every_class_of_a_box_and_agnostic_nms(device, detect):
    model = Network().gives(output0=padded([[20, 30, 20, 20, 0.5, 0.1, 0.7]], len(CELLS)).mT.copy())
    for flags, classes in ([], [2]), (["--every-class"], [2, 0]), (["--every-class", "--agnostic"], [2]):
        assert [x["class"] for x in detect(model, *flags, "--device", device)] == classes


def test_boxes_that_are_not_finite_are_dropped(device, detect):
    rows = [
        [np.nan, 9, 9, 9, 1, 1, 0],
        [9, 9, np.inf, 9, 1, 1, 0],
        [9, 9, 9, 9, np.nan, 1, 0],
        [9, 9, 9, 9, 1, np.nan, 1],
    ]
    found = detect(Network().gives(output0=padded(rows, 3 * len(CELLS))), "--device", device)
    assert [x["class"] for x in found] == [1]


def test_one_class_of_yolov7_scores_its_objectness(detect):
    model = Network().gives(output=padded([[20, 30, 20, 20, 0.8, 0.5]], 3 * len(CELLS)))
    assert [detect(model, "--head", head)[0]["score"] for head in ("yolov5", "yolov7")] == [0.4, 0.8]


def dynamic(stride=None):
    """It takes multiples of the stride, or else just 192x192. Its one score is the height over 1000."""
    g = Network((1, 3, "h", "w"), imgsz="[192, 192]")
    tiles = g.SpaceToDepth(g.image, blocksize=stride) if stride else g.Reshape(g.image, [3, 192, 192])
    height = g.Cast(g.Gather(g.Shape(g.image), 2), to=1)
    score = g.Add(g.Mul(g.ReduceMax(tiles, keepdims=0), 0.0), g.Div(height, 1000.0))
    return g.gives(y=g.Add(g.Mul(score, padded([[0, 0, 0, 0, 1, 0]], 1)), padded([[0, 0, 99, 99, 0, 0]], 1)))


@pytest.mark.parametrize(("stride", "height"), [(32, 96), (64, 128), (None, 192)])
def test_a_dynamic_model_is_padded_to_a_size_that_it_takes(stride, height, detect):
    [found] = detect(dynamic(stride), "--head", "yolov10", "--conf", 0.01)
    assert found["score"] == pytest.approx(height / 1000)


def test_bytes_need_no_scale_where_the_family_has_none(detect):
    assert_are(detect(yolox(), "--input-type", "uint8"), [0, 1], CORNER)


def test_a_classifier_gives_its_best_five(device, detect):
    logits = f32([[0, 3, 1, 2, -1, -2, 4]])
    found = detect(Network().gives(logits=logits), "--head", "classifier", "--device", device)
    assert [x["class"] for x in found] == [6, 1, 3, 2, 0]
    assert found[0]["score"] == pytest.approx(np.exp(4) / np.exp(logits).sum(), abs=1e-4)


@pytest.mark.parametrize(
    ("make", "flags", "words"),
    [
        (yolov7_raw, [], "--anchors yolov7"),
        (yolov7_raw, ["--anchors", "10,13"], "their 9 anchors"),
        (lambda: Network().gives(output=padded(LISTED, 300)), [], "--head yolov10"),
        (lambda: Network().gives(output=padded(np.zeros((1, 8)), len(CELLS))), [], "--head yolox"),
        (lambda: yolov8(np.zeros((4, 6)), task="pose"), [], "--keypoints 17x3"),
        (yolov8, ["--class-conf", "zebra:0.5"], '"zebra"'),
        (yolov8, ["--input-type", "uint8"], "--input-scale 0.003921569,"),
        (lambda: yolov5(dtype=np.uint8, **{"planish.scale": "0.5"}), [], "cannot hold"),
        (lambda: dynamic(64), ["--head", "yolov10", "--shape", "1x3x96x96"], "[1,3,64,64] or"),
        (yolov8, ["--color", "gray"], "three channels"),
        (lambda: yolov8(**{"planish.conf": "high"}), [], 'planish.conf = "high"'),
        (lambda: Network(task="detect", names="['a']").gives(y=padded(LISTED, 300)), [], "class 2"),
    ],
)
def test_doubt_and_mistakes_are_explained(make, flags, words, planish, tmp_path):
    Image.new("RGB", (9, 9)).save(tmp_path / "a.png")
    assert words in planish("detect", make().save(tmp_path / "net.onnx"), "a.png", *flags, status=1).stderr


def test_the_names_of_tensorflow_s_classes_may_leave_out_the_background(zoo, planish, tmp_path):
    model, picture = zoo / "onnx/ssd_mobilenet_person_cat_dog.onnx", zoo / "images/bus.jpg"
    for text in "person\ncat\ndog", "???\nperson\ncat\ndog":
        (tmp_path / "names").write_text(text)
        planish("build", model, "-o", "e", "--frames", "bgr", "--names", "names", "--no-tune")
        found = json.loads(planish("detect", "e", picture, "--json").stdout)["detections"]
        assert [x["label"] for x in found] == ["person"] * 3


def test_names_come_from_a_data_set_and_stay_in_an_engine(detect, planish, tmp_path):
    (tmp_path / "data.YAML").write_text(r"""names: {0: "a\nb 猫", 1: dog, 2: it's \x41}""")
    planish("build", yolov8().save(tmp_path / "net.onnx"), "-o", "e", "--nms", "--names", "data.YAML")
    assert [x["label"] for x in detect("e")] == [r"it's \x41", "a\nb 猫"]


def test_key_points_are_mapped_to_the_picture(device, detect, planish, tmp_path):
    points = f32([[12, 22, 0.5, 70, 30, 0.25]] * 4)
    model = yolov8(points, task="pose", kpt_shape="[2, 3]").save(tmp_path / "net.onnx")
    planish("build", model, "-o", "e", "--nms", "--device", device)
    for source in model, "e":
        found = detect(source, "--device", device)
        assert_are(found, [0, 1])
        assert found[0]["keypoints"] == [[24, 12, 0.5], [128, 28, 0.25]]
    assert detect(yolov8(points), "--keypoints", "3x2")[0]["keypoints"] == [[24, 12, 1], [1, 64, 1], [60, 0, 1]]


def test_oriented_boxes_overlap_as_they_are_turned(device, detect):
    """Three bars with one centre. The second crosses the first, and the third lies along it."""
    rows = [[32, 32, 60, 4, score, angle] for score, angle in [(0.9, 0.5), (0.8, 0.5 + np.pi / 2), (0.7, 0.52)]]
    found = detect(Network(task="obb").gives(output0=padded(rows, len(CELLS)).mT.copy()), "--device", device)
    assert [x["oriented"] for x in found] == [pytest.approx([64, 32, 120, 8, row[5]], abs=1e-3) for row in rows[:2]]
    half = 60 * np.cos(0.5) + 4 * np.sin(0.5)
    assert found[0]["box"] == pytest.approx([64 - half, 0, 64 + half, 64], abs=0.01)


def test_a_mask_is_its_prototypes_within_its_box(device, detect):
    """One prototype is positive left of x = 16 in the frame, and the other nowhere: that object is left out."""
    prototypes = np.full((1, 2, 16, 16), -1, np.float32)
    prototypes[0, 0, :, :4] = 1
    [found] = detect(yolov8(np.eye(4, 2)).gives(output1=prototypes), "--device", device)
    expected = np.zeros((64, 128))
    expected[8:48, 20:32] = 1
    assert (pixels_of(found["mask"]) == expected).all()
