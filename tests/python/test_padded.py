"""Tensors whose length depends on data, against ONNX Runtime: when all, some, one and none of the elements pass."""

import json

import numpy as np
import onnx
import pytest

from cases.models import Graph, f32, noise
from oracle import session_of

ROWS = 23


def passing(g, flags):
    return g.Reshape(g.Transpose(g.NonZero(flags)), [-1])


def length(g, x):
    return g.Gather(g.Shape(x), 0)


def as_list(g, scalar):
    return g.Unsqueeze(scalar, [0])


def column(g, x, index):
    return g.Gather(x, index, axis=1)


def filled_up(g, x, total):
    """As TensorFlow pads or clips a list."""
    clip, pad = Graph(g), Graph(g)
    clipped = clip.Gather(x, np.arange(total))
    padded = pad.Concat(x, pad.Expand(f32(-3), as_list(pad, pad.Sub(total, length(pad, x)))), axis=0)
    return g.If(g.Greater(length(g, x), total), then_branch=clip.graph(clipped), else_branch=pad.graph(padded))


def suppressed(g, rows, most):
    boxes, scores = g.Unsqueeze(rows, [0]), g.Unsqueeze(column(g, rows, 1), [0, 1])
    return g.Gather(rows, column(g, g.NonMaxSuppression(boxes, scores, most, f32(0.2)), 2))


def twice(g, trip, x):
    body = Graph(g)
    body.input("trip", [], np.int64)
    body.output(body.Identity(body.input("go_on", [], bool)), bool, [])
    return g.Loop(2, np.array(True), x, body=body.graph(trip(body, body.input("so_far", None))))


def positive(g, rows, index):
    return g.Gather(rows, passing(g, g.Greater(column(g, rows, index), 0.0)))


# Each gets x [ROWS,4], the positions of the rows that pass, and those rows. Its one wait is for the result's length.
ON_THE_DEVICE = {
    "arithmetic": lambda g, x, at, rows: g.Where(g.Less(rows, 0.5), g.Mul(rows, noise(4)), g.Exp(rows)),
    "filter_again": lambda g, x, at, rows: positive(g, g.Neg(rows), 2),
    "coordinates": lambda g, x, at, rows: g.Cast(g.NonZero(g.Less(g.Transpose(rows), 0.3)), to=1),
    "boolean_mask": lambda g, x, at, rows: g.GatherND(x, g.Transpose(g.NonZero(g.Greater(x, 0.0)))),
    "compress": lambda g, x, at, rows: g.Neg(g.Compress(g.Transpose(x), g.Greater(column(g, x, 0), 0.0), axis=1)),
    "negative_indices": lambda g, x, at, rows: g.Gather(x, g.Sub(-1, at)),
    "from_the_end_of_a_list": lambda g, x, at, rows: g.Gather(rows, g.Sub(-1, g.Range(0, length(g, rows), 1))),
    "indices_valid_only_where_real": lambda g, x, at, rows: g.Gather(
        x, g.Cast(g.Mul(g.Min(column(g, rows, 0), 0.0), 1e6), to=7)
    ),
    "join": lambda g, x, at, rows: g.Concat(rows, noise(2, 4), positive(g, x, 1), noise(0, 4), rows, axis=0),
    "join_across": lambda g, x, at, rows: g.Concat(*g.Split(rows, axis=1, out=["a", "b"])[::-1], axis=-1),
    "slice_across": lambda g, x, at, rows: g.Squeeze(g.Slice(g.Reshape(rows, [1, -1, 2, 2]), [1], [2], [3]), [0, 3]),
    "ones_like": lambda g, x, at, rows: g.Add(g.ConstantOfShape(g.Shape(rows)), 1.0),
    "pad_to_size": lambda g, x, at, rows: filled_up(g, column(g, rows, 3), 30),
    "sort": lambda g, x, at, rows: g.Gather(
        rows, g.TopK(column(g, rows, 2), as_list(g, length(g, rows)), out=["a", "b"])[1]
    ),
    "smallest": lambda g, x, at, rows: g.TopK(
        rows, as_list(g, g.Min(length(g, rows), 5)), axis=0, largest=0, out=["a", "b"]
    )[0],
    "nms": lambda g, x, at, rows: suppressed(g, rows, [4]),
    "nms_of_half": lambda g, x, at, rows: suppressed(g, rows, g.Min(length(g, positive(g, x, 3)), 9)),
    "carried_by_a_loop": lambda g, x, at, rows: twice(g, lambda b, r: positive(b, b.Sub(r, 0.2), 1), rows),
}
# These must wait for a true length.
WAITING = {
    "sum": lambda g, x, at, rows: g.ReduceSum(rows, [0]),
    "flattened": lambda g, x, at, rows: g.Reshape(rows, [-1]),
    "squeezed_if_one": lambda g, x, at, rows: g.Squeeze(rows),
    "first_rows": lambda g, x, at, rows: g.Slice(rows, [0], [3], [0]),
    "last_rows": lambda g, x, at, rows: g.Slice(rows, [-2], [99]),
    "clip_to_size": lambda g, x, at, rows: filled_up(g, column(g, rows, 3), 5),
    "two_lengths": lambda g, x, at, rows: g.Add(rows, g.Gather(x, passing(g, g.Less(g.Neg(column(g, x, 0)), 0.0)))),
    "outer": lambda g, x, at, rows: g.Sub(g.Unsqueeze(rows, [0]), g.Unsqueeze(rows, [1])),
    "square_of_zeros": lambda g, x, at, rows: g.ConstantOfShape(g.Concat(g.Shape(at), g.Shape(at), axis=0)),
    "in_a_sequence": lambda g, x, at, rows: g.ConcatFromSequence(g.SequenceConstruct(rows, rows), axis=0),
    "wrapped_count": lambda g, x, at, rows: g.ConstantOfShape(
        as_list(g, g.Cast(g.Cast(g.Mul(length(g, rows), 50), to=2), to=7))
    ),
}


def feeds_of():
    x = noise(ROWS, 4)
    firsts = (np.abs(x[:, 0]), x[:, 0], np.where(np.arange(ROWS) == 7, 1, -1), -np.abs(x[:, 0]), -x[:, 0])
    return [{"x": f32(np.column_stack([first, x[:, 1:]]))} for first in firsts]


def filter_model(tail):
    g = Graph()
    x = g.input("x", [ROWS, 4])
    at = passing(g, g.Greater(column(g, x, 0), 0.0))
    return g.model(tail(g, x, at, g.Gather(x, at)))


def assert_agrees(model, feeds, device, run_model, tmp_path):
    onnx.save(model, tmp_path / "net.onnx")
    results, _ = run_model("net.onnx", feeds, "--device", device, "--no-tune")
    session = session_of(model.SerializeToString())
    for feed, outputs in zip(feeds, results, strict=True):
        for found, wanted in zip(outputs, session.run(None, feed), strict=True):
            np.testing.assert_allclose(found, wanted, rtol=1e-5, atol=1e-6, strict=True)


def layers_of(planish, device):
    flags = ("--device", device, "--no-tune", "--runs", 1, "--warmup", 0, "--profile", "--json")
    return [layer["op"] for layer in json.loads(planish("bench", "net.onnx", *flags).stdout)["layers"]]


@pytest.mark.parametrize("name", ON_THE_DEVICE | WAITING)
def test_a_tail_of_filtered_rows(name, device, planish, run_model, tmp_path):
    assert_agrees(filter_model((ON_THE_DEVICE | WAITING)[name]), feeds_of(), device, run_model, tmp_path)
    if name in ON_THE_DEVICE:
        assert "Segment" not in layers_of(planish, device)[:-1]


def test_more_wanted_than_passed_is_an_error(device, planish, tmp_path):
    onnx.save(
        filter_model(lambda g, x, at, rows: g.TopK(rows, [3], axis=0, out=["a", "b"], name="best")[0]),
        tmp_path / "n.onnx",
    )
    np.save(tmp_path / "x.npy", feeds_of()[2]["x"])
    done = planish("run", "n.onnx", "--input", "x=x.npy", "--output-dir", "out", "--device", device, status=1)
    assert '"best"' in done.stderr and "k is 2 more than" in done.stderr


def class_by_class(classes, iou=lambda number: 0.3):
    """The tail of a TensorFlow SSD, for scores [ROWS,classes] and boxes [ROWS,4]."""
    g = Graph()
    all_scores, all_boxes = g.input("scores", [ROWS, max(classes) + 1]), g.input("boxes", [ROWS, 4])
    parts = []
    for number in classes:
        scores = column(g, all_scores, number)
        at = passing(g, g.Greater(scores, 0.1 * (number % 3)))
        scores, boxes = g.Gather(scores, at), g.Gather(g.Transpose(all_boxes), at, axis=1)
        boxes = g.Transpose(boxes)
        most = g.Min(length(g, boxes), 6)
        kept = g.NonMaxSuppression(g.Unsqueeze(boxes, [0]), g.Unsqueeze(scores, [0, 1]), most, f32(iou(number)))
        kept = column(g, kept, 2)
        label = g.Add(g.ConstantOfShape(g.Shape(kept)), float(number))
        parts.append([g.Gather(scores, kept), g.Gather(boxes, kept), label])
    scores, boxes, labels = (g.Concat(*part, axis=0) for part in zip(*parts, strict=True))
    order = g.TopK(scores, as_list(g, length(g, boxes)), out=["a", "b"])[1]
    return g.model(*(g.Gather(x, order) for x in (scores, boxes, labels)))


def class_feeds(classes):
    scores, boxes = noise(ROWS, max(classes) + 1), noise(ROWS, 4, seed=1)
    return [{"scores": scores + f32(shift), "boxes": boxes} for shift in (0, 2, -0.9, -2)]


def test_more_classes_take_no_more_layers(device, planish, run_model, tmp_path):
    layers = []
    for classes in (range(3), range(40)):
        assert_agrees(class_by_class(classes), class_feeds(classes), device, run_model, tmp_path)
        layers.append(layers_of(planish, device))
    assert layers[0] == layers[1] and layers[0].count("Nms") == 1


@pytest.mark.parametrize(("classes", "iou"), [([4, 0, 1], 0), ([2, 1, 0], 0), ([1, 1, 2], 0), ([0, 1, 2], 0.2)])
def test_classes_that_differ(classes, iou, device, run_model, tmp_path):
    model = class_by_class(classes, lambda number: 0.1 + iou * number)
    assert_agrees(model, class_feeds(classes), device, run_model, tmp_path)
