"""TensorRT's NMS plugins, against plain Python that follows their description."""

import itertools

import numpy as np

from cases.models import Graph, f32, noise, sigmoid
from conformance import failures, save_case

IMAGES, BOXES, CLASSES, KEPT = 2, 40, 3, 12


def iou(a, b, box_margin=0, overlap_margin=0):
    sides = np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])
    overlap = 0 if (sides < 0).any() else np.prod(sides + overlap_margin)
    return overlap / (sum(np.prod(box[2:] - box[:2] + box_margin) for box in (a, b)) - overlap)


def greedy(candidates, clash):
    """Each candidate is a score, a box and a class."""
    kept = []
    for candidate in sorted(candidates, key=lambda c: -c[0]):
        if not any(clash(candidate, other) for other in kept):
            kept.append(candidate)
    return kept


def padded(images, no_class):
    rows = [[*kept[:KEPT], *[(0, np.zeros(4), no_class)] * (KEPT - len(kept))] for kept in images]
    scores, boxes, classes = (f32([[row[part] for row in image] for image in rows]) for part in range(3))
    return np.int32([[min(len(kept), KEPT)] for kept in images]), boxes, scores, classes


def corners(centred):
    return np.concatenate([centred[..., :2] - centred[..., 2:] / 2, centred[..., :2] + centred[..., 2:] / 2], -1)


def centred_boxes(per_class, seed=0):
    return noise(IMAGES, BOXES, CLASSES if per_class else 1, 4, seed=seed) * f32([0.5, 0.5, 0.2, 0.2]) + 0.5


def scores_of_few_and_many():
    return noise(IMAGES, BOXES, CLASSES, seed=1) - f32([0.6, 0])[:, None, None]


def model_of(op, inputs, **attributes):
    g = Graph()
    names = [g.input(f"x{index}", x.shape) for index, x in enumerate(inputs)]
    return g.model(*getattr(g, op)(*names, out=list("abcd"), **attributes))


def efficient(per_class, centred, anchored, logits, agnostic):
    boxes, scores = centred_boxes(per_class), scores_of_few_and_many()
    inputs = [boxes if centred else corners(boxes), scores]
    decoded = corners(boxes)
    if anchored:
        anchors = centred_boxes(False, seed=2)[:1]
        moved = np.concatenate(
            [boxes[..., :2] * anchors[..., 2:] + anchors[..., :2], np.exp(boxes[..., 2:]) * anchors[..., 2:]], -1
        )
        decoded = corners(moved) if centred else decoded + corners(anchors)
        inputs.append((anchors if centred else corners(anchors))[:, :, 0])
    least, background = (0.57, 1) if logits else (0.3, -1)
    images = []
    for image, chances in zip(decoded, sigmoid(scores) if logits else scores, strict=True):
        pairs = [
            (chances[n, c], image[n, c * per_class], c) for n, c in np.argwhere(chances >= least) if c != background
        ]
        images.append(greedy(pairs, lambda a, b: (agnostic or a[2] == b[2]) and iou(a[1], b[1]) >= 0.4))
    count, found, best, classes = padded(images, 0)
    options = {
        "box_coding": [centred],
        "background_class": [background],
        "score_activation": logits,
        "class_agnostic": agnostic,
    }
    model = model_of(
        "EfficientNMS_TRT",
        inputs,
        score_threshold=least,
        iou_threshold=0.4,
        max_output_boxes=KEPT,
        domain="TRT",
        **options,
    )
    return model, [(inputs, [count, found, best, np.int32(classes)])]


def batched(per_class, normalized, caffe, clip, dynamic):
    inputs = [corners(centred_boxes(per_class)) * (1 if normalized else 8), scores_of_few_and_many()]
    margins = 1 - normalized, (1 - normalized) * caffe
    images = []
    for image, scores in zip(*inputs, strict=True):
        kept = []
        for c in range(1, CLASSES):
            pairs = [
                (scores[n, c], image[n, c * per_class], c) for n in np.argsort(-scores[:, c])[:14] if scores[n, c] > 0.2
            ]
            kept += greedy(pairs, lambda a, b: iou(a[1], b[1], *margins) > 0.3)
        images.append(sorted(kept, key=lambda c: -c[0]))
    count, found, best, classes = padded(images, -1)
    options = {"shareLocation": 1 - per_class, "isNormalized": normalized, "caffeSemantics": caffe, "clipBoxes": clip}
    sizes = {"numClasses": CLASSES, "backgroundLabelId": 0, "topK": 14, "keepTopK": KEPT}
    op = "BatchedNMSDynamic_TRT" if dynamic else "BatchedNMS_TRT"
    model = model_of(op, inputs, scoreThreshold=0.2, iouThreshold=0.3, **options, **sizes)
    return model, [(inputs, [count if dynamic else count[:, 0], found.clip(0, 1) if clip else found, best, classes])]


def test_every_combination_of_options(program, device, tmp_path):
    folders = [
        save_case(tmp_path / f"{case.__name__}{options}", *case(*options))
        for case in (efficient, batched)
        for options in itertools.product([0, 1], repeat=5)
    ]
    assert failures(program, device, folders) == {}
